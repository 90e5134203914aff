# `make chaos` tests the checker, shows that it catches a build without fencing, and then runs the
# real build through FAULTS faults, over TLS unless PLAIN is set. It does the same for placement and
# for jobs in plain text, and takes a host from examples/three-hosts.
# It needs root. Histories and logs stay in $(BUILD)/chaos/.

# For placement and for jobs, 20 faults bring every kind.
SIDE_FAULTS := $(or $(FAULTS),20)
FAULTS ?= 31
SEED ?= 1
# Not Debian's 3.8.0, which under these faults loses what a quorum has committed.
ZOOKEEPER_VERSION ?= 3.9.6

ENSEMBLE_JARS := $(BUILD)/zookeeper-$(ZOOKEEPER_VERSION)
UNFENCED := $(BUILD)/unfenced
LEASELESS := $(BUILD)/leaseless
FORGETFUL := $(BUILD)/forgetful
# No way out of this network, and no process or mount outlasts the shell, which reaps orphans.
ISOLATED = PYTHONPATH=tests/e2e unshare --net --pid --fork --kill-child --mount-proc \
	sh -c '"$$@"; exit' sh $(PYTHON) -u
chaos_script = $(ISOLATED) tests/chaos/$(1).py --seed $(SEED) --jars $(ENSEMBLE_JARS)
CHAOS = $(call chaos_script,drive)
PLACEMENT_CHAOS = $(call chaos_script,placement)
JOB_CHAOS = $(call chaos_script,jobs)

.PHONY: chaos chaos-commands chaos-jobs chaos-placement chaos-programs

chaos: chaos-commands chaos-placement chaos-jobs
	@TOPOFS_BUILD=$(BUILD) $(ISOLATED) tests/chaos/three_hosts.py $(ENSEMBLE_JARS)

chaos-programs:
	@[ "$$(id -u)" = 0 ] || { echo 'Network namespaces need root: `sudo make chaos`.' >&2; false; }
	@$(NEED) build run test chaos
	@$(MAKE) $(CORES) all $(UNFENCED)/topofs $(LEASELESS)/topofs-keeper $(WALL_CLOCK) \
		$(FORGETFUL)/topofs $(FORGETFUL)/topofs-keeper $(ENSEMBLE_JARS)

chaos-commands: chaos-programs
	@$(PYTHON) -m pytest -q tests/chaos/test_checker.py
	@TOPOFS_BUILD=$(UNFENCED) $(CHAOS) --unfenced --faults 60 $(BUILD)/chaos/unfenced
	@TOPOFS_BUILD=$(BUILD) $(CHAOS) $(if $(PLAIN),,--tls) --faults $(FAULTS) $(BUILD)/chaos/real

chaos-placement: chaos-programs
	@$(PYTHON) -m pytest -q tests/chaos/test_witness.py
	@TOPOFS_BUILD=$(LEASELESS) $(PLACEMENT_CHAOS) --planted --faults 10 $(BUILD)/chaos/leaseless
	@TOPOFS_BUILD=$(BUILD) $(PLACEMENT_CHAOS) --faults $(SIDE_FAULTS) $(BUILD)/chaos/placement

chaos-jobs: chaos-programs
	@TOPOFS_BUILD=$(FORGETFUL) $(JOB_CHAOS) --planted --faults 60 $(BUILD)/chaos/forgetful
	@TOPOFS_BUILD=$(BUILD) $(JOB_CHAOS) --faults $(SIDE_FAULTS) $(BUILD)/chaos/jobs

$(UNFENCED)/topofs: $(BUILD)/mountd/main.o $(BUILD)/tests/chaos/unfenced.o $(ARCHIVE)
	@echo "  LD $@"
	@mkdir -p $(@D) && ln -sf ../topofs-supervisor ../topofs-keeper ../topofs-transfer $(@D)
	@$(LINK) -Wl,--wrap=zk_commit -o $@ $^ $(LIBS)

# The supervisor is copied, since it takes the keeper from the folder of its own executable.
$(LEASELESS)/topofs-keeper: $(call objects,src/keeper/main.c tests/chaos/leaseless.c) $(ARCHIVE) \
		$(BUILD)/topofs-supervisor
	@echo "  LD $@"
	@mkdir -p $(@D) && ln -sf ../topofs ../topofs-transfer $(@D) && cp $(BUILD)/topofs-supervisor $(@D)
	@$(LINK) -Wl,--wrap=lease_renew -o $@ $(filter %.o %.a,$^) $(LIBS)

$(FORGETFUL)/topofs: $(BUILD)/mountd/main.o
$(FORGETFUL)/topofs-keeper: $(BUILD)/src/keeper/main.o $(FORGETFUL)/topofs-supervisor
$(FORGETFUL)/topofs $(FORGETFUL)/topofs-keeper: $(BUILD)/tests/chaos/forgetful.o $(ARCHIVE)
	@echo "  LD $@"
	@mkdir -p $(@D)
	@$(LINK) -Wl,--wrap=topology_decode,--wrap=try_record_write -o $@ $(filter %.o,$^) $(ARCHIVE) $(LIBS)

$(FORGETFUL)/topofs-supervisor: $(BUILD)/topofs-supervisor
	@mkdir -p $(@D) && ln -sf ../topofs-transfer ../tests $(@D) && cp $< $@

$(ENSEMBLE_JARS): tests/chaos/pom.xml
	@echo "  MVN ZooKeeper $(ZOOKEEPER_VERSION)"
	@rm -rf $@ $@.new
	@mvn --batch-mode --quiet --file $< dependency:copy-dependencies -DincludeScope=runtime \
		-Dzookeeper.version=$(ZOOKEEPER_VERSION) -DoutputDirectory=$(abspath $@.new)
	@mv $@.new $@
