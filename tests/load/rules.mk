# `make test-load` is the long form of tests/e2e/test_load.py.

.PHONY: test-load

test-load:
	@$(NEED) build run test
	@$(MAKE) $(CORES) all
	@TOPOFS_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest --capture=no tests/load
