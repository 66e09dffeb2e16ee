libanalyzers_a_SOURCES += \
	analyzers/diagnose/slowdown_causes.h analyzers/diagnose/slowdowns/advice.c \
	analyzers/diagnose/slowdowns/comparison.c analyzers/diagnose/slowdowns/comparison.h \
	analyzers/diagnose/slowdowns/cost.c analyzers/diagnose/slowdowns/episodes.c \
	analyzers/diagnose/slowdowns/imbalance.c analyzers/diagnose/slowdowns/inquiry.c \
	analyzers/diagnose/slowdowns/inquiry.h analyzers/diagnose/slowdowns/links.c \
	analyzers/diagnose/slowdowns/locate.c analyzers/diagnose/slowdowns/outcome.h \
	analyzers/diagnose/slowdowns/pacing.c analyzers/diagnose/slowdowns/ranks.c \
	analyzers/diagnose/slowdowns/rebalance.c analyzers/diagnose/slowdowns/stages.c \
	analyzers/diagnose/slowdowns/transport.c analyzers/diagnose/slowdowns/twins.c \
	analyzers/diagnose/slowdowns/uniform.c analyzers/diagnose/stragglers.c \
	analyzers/model/clocks.c analyzers/model/clocks.h analyzers/model/pace/bubbles.c \
	analyzers/model/pace/bubbles.h analyzers/model/pace/changes.c analyzers/model/pace/changes.h \
	analyzers/model/pace/cutting.c analyzers/model/pace/exchanges.c analyzers/model/pace/layout.c \
	analyzers/model/pace/layout.h analyzers/model/pace/log.c analyzers/model/pace/log.h \
	analyzers/model/pace/pace.h analyzers/model/pace/period.c analyzers/model/pace/replay.c \
	analyzers/model/pace/replay.h analyzers/model/pace/rhythm.c analyzers/model/pace/sets.h \
	analyzers/model/pace/step.c analyzers/model/pace/team.c analyzers/model/statistics.h \
	analyzers/render/pace_text.c analyzers/render/pace_text.h
laggard_SOURCES += analyzers/cli/remedies.h
TESTS += tests/analyzers/test_steps.py
TESTS += tests/analyzers/test_causes.py
TESTS += tests/analyzers/test_advice.py
