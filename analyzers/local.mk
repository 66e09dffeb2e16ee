bin_PROGRAMS = laggard
laggard_CFLAGS = $(libanalyzers_a_CFLAGS) -DLIBDIR='"$(libdir)"'
laggard_LDADD = $(ANALYZER_LINK)
laggard_SOURCES = \
	analyzers/cli/cli.c analyzers/cli/cli.h analyzers/cli/collect.c analyzers/cli/dump.c \
	analyzers/cli/launch_plan.c analyzers/cli/launch_plan.h analyzers/cli/main.c \
	analyzers/cli/policy.c analyzers/cli/reference.c analyzers/cli/remedies.h \
	analyzers/cli/report.c analyzers/cli/run.c analyzers/cli/stacks.c analyzers/cli/verdict.h \
	analyzers/cli/watch.c analyzers/cli/watch.h analyzers/cli/watch_hooks.c \
	analyzers/cli/watch_look.c analyzers/cli/watch_news.c

ANALYZER_LINK = libanalyzers.a libformat.a $(ANALYZER_LIBS) -lm
noinst_LIBRARIES += libanalyzers.a
libanalyzers_a_CFLAGS = $(AM_CFLAGS) $(ANALYZER_CFLAGS)
libanalyzers_a_SOURCES = \
	analyzers/diagnose/blind_spots.c analyzers/diagnose/causes.h analyzers/diagnose/conditions.c \
	analyzers/diagnose/config_agreement.c analyzers/diagnose/config_causes.h \
	analyzers/diagnose/config_checks.h analyzers/diagnose/config_known.c \
	analyzers/diagnose/config_tables.c analyzers/diagnose/config_tables.h \
	analyzers/diagnose/configuration.c analyzers/diagnose/deadlocks.c \
	analyzers/diagnose/deaths.c analyzers/diagnose/diagnosis.c analyzers/diagnose/diagnosis.h \
	analyzers/diagnose/divergence.c analyzers/diagnose/divergence.h analyzers/diagnose/doubts.c \
	analyzers/diagnose/errors.c analyzers/diagnose/failure_causes.h \
	analyzers/diagnose/failures.c analyzers/diagnose/failures.h analyzers/diagnose/frames.c \
	analyzers/diagnose/frames.h analyzers/diagnose/hangs.c analyzers/diagnose/hazard_causes.h \
	analyzers/diagnose/hazards.c analyzers/diagnose/meetings.c analyzers/diagnose/mismatches.c \
	analyzers/diagnose/payloads.c analyzers/diagnose/roots.c analyzers/diagnose/roots.h \
	analyzers/diagnose/silences.c analyzers/diagnose/site_words.c \
	analyzers/diagnose/site_words.h analyzers/diagnose/slowdown_causes.h \
	analyzers/diagnose/stacks.c analyzers/diagnose/stops.c analyzers/diagnose/stragglers.c \
	analyzers/diagnose/wait_graph.c analyzers/diagnose/wait_graph.h \
	analyzers/diagnose/wait_words.c analyzers/diagnose/waiting.h analyzers/diagnose/waits.c \
	analyzers/diagnose/waits.h analyzers/diagnose/words.c analyzers/diagnose/words.h \
	analyzers/diagnose/slowdowns/advice.c analyzers/diagnose/slowdowns/comparison.c \
	analyzers/diagnose/slowdowns/comparison.h analyzers/diagnose/slowdowns/cost.c \
	analyzers/diagnose/slowdowns/episodes.c analyzers/diagnose/slowdowns/imbalance.c \
	analyzers/diagnose/slowdowns/inquiry.c analyzers/diagnose/slowdowns/inquiry.h \
	analyzers/diagnose/slowdowns/links.c analyzers/diagnose/slowdowns/locate.c \
	analyzers/diagnose/slowdowns/outcome.h analyzers/diagnose/slowdowns/pacing.c \
	analyzers/diagnose/slowdowns/ranks.c analyzers/diagnose/slowdowns/rebalance.c \
	analyzers/diagnose/slowdowns/stages.c analyzers/diagnose/slowdowns/transport.c \
	analyzers/diagnose/slowdowns/twins.c analyzers/diagnose/slowdowns/uniform.c \
	analyzers/model/aspects.c analyzers/model/aspects.h analyzers/model/batch.c \
	analyzers/model/batch.h analyzers/model/checksums.c analyzers/model/checksums.h \
	analyzers/model/clocks.c analyzers/model/clocks.h analyzers/model/code.c \
	analyzers/model/code.h analyzers/model/configuration.c analyzers/model/configuration.h \
	analyzers/model/executions.c analyzers/model/executions.h analyzers/model/grouping.c \
	analyzers/model/grouping.h analyzers/model/history.c analyzers/model/history.h \
	analyzers/model/host.c analyzers/model/host.h analyzers/model/identity.c \
	analyzers/model/identity.h analyzers/model/in_flight.c analyzers/model/in_flight.h \
	analyzers/model/job.c analyzers/model/job.h analyzers/model/layers.c \
	analyzers/model/layers.h analyzers/model/live.c analyzers/model/live.h \
	analyzers/model/matching.c analyzers/model/matching.h analyzers/model/nccl_terms.c \
	analyzers/model/nccl_terms.h analyzers/model/payloads.c analyzers/model/payloads.h \
	analyzers/model/progress.c analyzers/model/progress.h analyzers/model/ranks.c \
	analyzers/model/ranks.h analyzers/model/reading.c analyzers/model/reading.h \
	analyzers/model/rough_clocks.c analyzers/model/rough_clocks.h analyzers/model/snapshots.c \
	analyzers/model/snapshots.h analyzers/model/statistics.h analyzers/model/survey.c \
	analyzers/model/survey.h analyzers/model/templates.c analyzers/model/templates.h \
	analyzers/model/twins.c analyzers/model/twins.h \
	analyzers/model/buffers/address_space.c analyzers/model/buffers/address_space.h \
	analyzers/model/buffers/agreement.c analyzers/model/buffers/agreement.h \
	analyzers/model/buffers/bounds.c analyzers/model/buffers/bounds.h \
	analyzers/model/buffers/buffers.c analyzers/model/buffers/buffers.h \
	analyzers/model/buffers/captured.c analyzers/model/buffers/captured.h \
	analyzers/model/buffers/grants.c analyzers/model/buffers/grants.h \
	analyzers/model/buffers/hazard.c analyzers/model/buffers/hazard.h \
	analyzers/model/buffers/registrations.c analyzers/model/buffers/registrations.h \
	analyzers/model/pace/bubbles.c analyzers/model/pace/bubbles.h analyzers/model/pace/changes.c \
	analyzers/model/pace/changes.h analyzers/model/pace/cutting.c \
	analyzers/model/pace/exchanges.c analyzers/model/pace/layout.c analyzers/model/pace/layout.h \
	analyzers/model/pace/log.c analyzers/model/pace/log.h analyzers/model/pace/pace.h \
	analyzers/model/pace/period.c analyzers/model/pace/replay.c analyzers/model/pace/replay.h \
	analyzers/model/pace/rhythm.c analyzers/model/pace/sets.h analyzers/model/pace/step.c \
	analyzers/model/pace/team.c \
	analyzers/read/document.c analyzers/read/document.h analyzers/read/inputs.c \
	analyzers/read/inputs.h analyzers/read/json_stream.c analyzers/read/json_stream.h \
	analyzers/read/pickle.c analyzers/read/pickle.h analyzers/read/problems.c \
	analyzers/read/problems.h analyzers/read/profile.h analyzers/read/profile_calls.c \
	analyzers/read/profile_events.c analyzers/read/profile_file.c \
	analyzers/read/profile_groups.c analyzers/read/profile_pairing.c \
	analyzers/read/profile_pairing.h analyzers/read/profile_records.c \
	analyzers/read/profile_sets.c analyzers/read/profile_window.c analyzers/read/recorder.h \
	analyzers/read/recorder_dump.c analyzers/read/recorder_entries.c \
	analyzers/read/recorder_groups.c analyzers/read/recorder_records.c \
	analyzers/read/recorder_sets.c analyzers/read/recorder_sites.c analyzers/read/salvage.c \
	analyzers/read/salvage.h analyzers/read/segment.c analyzers/read/segment.h \
	analyzers/read/source.c analyzers/read/source.h analyzers/read/spools.c \
	analyzers/read/spools.h analyzers/read/symbol_files.c analyzers/read/symbol_files.h \
	analyzers/read/symbols.c analyzers/read/symbols.h analyzers/read/torch_terms.c \
	analyzers/read/torch_terms.h analyzers/read/transcript.c analyzers/read/transcript.h \
	analyzers/read/tree.c analyzers/read/tree.h \
	analyzers/render/events.c analyzers/render/events.h analyzers/render/json.c \
	analyzers/render/live_view.c analyzers/render/live_view.h analyzers/render/pace_text.c \
	analyzers/render/pace_text.h analyzers/render/report.c analyzers/render/report.h \
	analyzers/render/terminal.c analyzers/render/terminal.h analyzers/render/text.c \
	analyzers/render/threads.c analyzers/render/threads.h
