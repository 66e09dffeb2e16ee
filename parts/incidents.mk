if LIBRARY
TESTS += tests/scenarios/test_incidents.py
endif
