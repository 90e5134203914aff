# `make test-storm` tests the Storm back end against Apache Storm itself.

STORM_VERSION ?= 2.8.3
STORM := $(BUILD)/storm-$(STORM_VERSION)

.PHONY: record-storm storm test-storm

# Some releases bring a second SLF4J binding, with which no daemon starts.
$(STORM)/lib: tests/storm/pom.xml
	@$(NEED) storm
	@echo "  MVN Apache Storm $(STORM_VERSION)"
	@rm -rf $@ $@.new
	@mvn --batch-mode --quiet --file $< dependency:copy-dependencies -DincludeScope=runtime \
		-DexcludeArtifactIds=slf4j-reload4j,reload4j \
		-Dstorm.version=$(STORM_VERSION) -DoutputDirectory=$(abspath $@.new)
	@mv $@.new $@

$(STORM)/topofs-tests.jar: $(wildcard tests/storm/*.java) $(STORM)/lib
	@echo "  JAR $@"
	@rm -rf $(STORM)/classes
	@javac -proc:none -cp '$(STORM)/lib/*' -d $(STORM)/classes $(filter %.java,$^)
	@jar --create --file $@ -C $(STORM)/classes .

storm: $(STORM)/topofs-tests.jar

# Storm listens on every interface, so whatever starts it runs behind this.
WITH_STORM = TOPOFS_BUILD=$(abspath $(BUILD)) TOPOFS_STORM=$(abspath $(STORM)) \
	tests/storm/loopback-only

test-storm:
	@$(NEED) build run test storm
	@$(MAKE) $(CORES) all storm
	@$(WITH_STORM) $(PYTHON) -m pytest -n $(TEST_JOBS) --dist loadfile \
		$(or $(TESTS),tests/storm)

# Replaces tests/storm/recorded, the bytes with which `make test` checks the decoder.
record-storm: storm
	@$(WITH_STORM) env PYTHONPATH=tests/e2e $(PYTHON) tests/storm/record.py
