# `make chaos` tests the checker, shows that it catches a build without fencing, and then runs the
# real build through FAULTS faults, and examples/three-hosts through the loss of a host. It needs
# root. Histories and logs stay in $(BUILD)/chaos/.

FAULTS ?= 31
SEED ?= 1
# Not Debian's 3.8.0, which under these faults loses what a quorum has committed.
ZOOKEEPER_VERSION ?= 3.9.6

ENSEMBLE_JARS := $(BUILD)/zookeeper-$(ZOOKEEPER_VERSION)
UNFENCED := $(BUILD)/unfenced
# No way out of this network, and no process or mount outlasts the shell, which reaps orphans.
ISOLATED = PYTHONPATH=tests/e2e unshare --net --pid --fork --kill-child --mount-proc \
	sh -c '"$$@"; exit' sh $(PYTHON) -u
CHAOS = $(ISOLATED) tests/chaos/drive.py --seed $(SEED) --jars $(ENSEMBLE_JARS)

.PHONY: chaos

chaos:
	@[ "$$(id -u)" = 0 ] || { echo 'Network namespaces need root: `sudo make chaos`.' >&2; false; }
	@$(NEED) build run test chaos
	@$(MAKE) $(CORES) all $(UNFENCED)/topofs $(ENSEMBLE_JARS)
	@$(PYTHON) -m pytest -q tests/chaos/test_checker.py
	@TOPOFS_BUILD=$(UNFENCED) $(CHAOS) --unfenced --faults 60 $(BUILD)/chaos/unfenced
	@TOPOFS_BUILD=$(BUILD) $(CHAOS) --faults $(FAULTS) $(BUILD)/chaos/real
	@TOPOFS_BUILD=$(BUILD) $(ISOLATED) tests/chaos/three_hosts.py $(ENSEMBLE_JARS)

$(UNFENCED)/topofs: $(BUILD)/mountd/main.o $(BUILD)/tests/chaos/unfenced.o $(ARCHIVE)
	@echo "  LD $@"
	@mkdir -p $(@D) && ln -sf ../topofs-supervisor ../topofs-keeper ../topofs-transfer $(@D)
	@$(LINK) -Wl,--wrap=zk_commit -o $@ $^ $(LIBS)

$(ENSEMBLE_JARS): tests/chaos/pom.xml
	@echo "  MVN ZooKeeper $(ZOOKEEPER_VERSION)"
	@rm -rf $@ $@.new
	@mvn --batch-mode --quiet --file $< dependency:copy-dependencies -DincludeScope=runtime \
		-Dzookeeper.version=$(ZOOKEEPER_VERSION) -DoutputDirectory=$(abspath $@.new)
	@mv $@.new $@
