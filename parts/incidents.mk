TESTS += tests/campaign/test_campaign.py tests/scenarios/test_recorded_incidents.py
if LIBRARY
TESTS += tests/scenarios/test_incidents.py
endif
