# `make` builds, `make run` shows a cluster, and `make test` tests: see README.md.

BUILD ?= build
CFLAGS ?= -O2 -g
PYTHON ?= /usr/bin/python3
TEST_JOBS ?= 4

# Installs what is missing of the named groups in mountd/packaging/packages.
NEED := mountd/packaging/install-packages
# Builds on every core, unless the caller has chosen with -j.
CORES = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j"$$(nproc)")

LIBRARIES := glib-2.0 jansson inih libsasl2 libzstd
# Each costs a process memory and time to start, so only topofs-transfer links them.
TRANSFER_LIBRARIES := libarchive libcrypto libcurl libxml-2.0
# And only topofs-tls links these.
TLS_LIBRARIES := 'libssl >= 3' libcrypto
# For g_get_user_state_dir, and for noflush.
OLDEST := 'glib-2.0 >= 2.72' 'fuse3 >= 3.11'
system_headers = $(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(1) 2>/dev/null))

WARNINGS := -Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wstrict-prototypes \
	-Wmissing-prototypes $(if $(WERROR),-Werror)
SOURCE_FLAGS := -std=c11 -D_GNU_SOURCE -Iinclude $(call system_headers,$(LIBRARIES) fuse3) \
	$(call system_headers,$(TRANSFER_LIBRARIES))
ifdef SANITIZE
INSTRUMENT := -fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer
else
INSTRUMENT := -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -fstack-protector-strong \
	-fstack-clash-protection
endif
COMPILE = $(CC) $(SOURCE_FLAGS) $(WARNINGS) $(INSTRUMENT) -fPIE -pthread $(CPPFLAGS) $(CFLAGS)
LINK = $(CC) $(INSTRUMENT) -pie -pthread -Wl,-z,relro,-z,now,--as-needed $(CFLAGS) $(LDFLAGS)
LIBS = $(shell pkg-config --libs $(LIBRARIES) fuse3) -lzookeeper_mt -lz
TRANSFER_LIBS = $(shell pkg-config --libs $(TRANSFER_LIBRARIES))

SOURCES := src/*/*.c src/*/*/*.c mountd/*.c mountd/*/*.c
objects = $(patsubst %.c,$(BUILD)/%.o,$(wildcard $(1)))
MAINS := $(call objects,mountd/main.c src/*/main.c)
# One archive, from which each program and test takes what it calls.
ARCHIVE := $(BUILD)/libtopofs.a
ARCHIVED := $(filter-out $(MAINS),$(call objects,$(SOURCES)))
PROGRAMS := $(addprefix $(BUILD)/,topofs topofs-supervisor topofs-keeper topofs-transfer \
	topofs-tls)
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))
TEST_PROGRAMS := $(UNIT_TESTS)

.PHONY: all clean format libraries lint packages run test test-asan test-programs test-tsan tidy
.DELETE_ON_ERROR:
.SECONDARY:

all: $(PROGRAMS)

refuse = { echo '$(1)' >&2; false; }
MISSING := Libraries are missing: `make packages` installs them.
TOO_OLD := is too old: build on Debian 12, Ubuntu 24.04 or later.
# ZooKeeper's client has no pkg-config file, so its header is asked.
zookeeper_header = $(CC) -E $(CPPFLAGS) -include zookeeper/zookeeper.h -x c /dev/null

libraries:
	@pkg-config --exists --print-errors $(LIBRARIES) $(TRANSFER_LIBRARIES) $(TLS_LIBRARIES) fuse3 && \
		$(zookeeper_header) >/dev/null || $(call refuse,$(MISSING))
	@pkg-config --exists --print-errors $(OLDEST) || $(call refuse,That library $(TOO_OLD))
	@$(zookeeper_header) | grep zoo_set_servers_resolution_delay >/dev/null || \
		$(call refuse,A libzookeeper before 3.7 $(TOO_OLD))

$(BUILD)/%.o: %.c Makefile | libraries
	@mkdir -p $(@D)
	@echo "  CC $<"
	@$(COMPILE) -MMD -MP -c -o $@ $<

$(ARCHIVE): $(ARCHIVED)
	@rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/topofs: $(BUILD)/mountd/main.o $(ARCHIVE)
$(BUILD)/topofs-supervisor: $(BUILD)/src/supervisor/main.o $(ARCHIVE)
$(BUILD)/topofs-keeper: $(BUILD)/src/keeper/main.o $(ARCHIVE)
$(BUILD)/topofs-transfer: $(BUILD)/src/transfer/main.o $(ARCHIVE)
$(BUILD)/topofs-transfer: LIBS += $(TRANSFER_LIBS)
$(BUILD)/topofs-tls: $(BUILD)/src/tls/main.o $(ARCHIVE)
$(BUILD)/topofs-tls: LIBS += $(shell pkg-config --libs $(TLS_LIBRARIES))
$(UNIT_TESTS): %: %.o $(ARCHIVE)
$(PROGRAMS) $(UNIT_TESTS):
	@echo "  LD $@"
	@$(LINK) -o $@ $^ $(LIBS)

# Each folder of tests brings its own rules.
include mountd/packaging/rules.mk $(wildcard tests/*/rules.mk)

packages:
	@$(NEED) build run

run: packages
	@$(MAKE) $(CORES) all
	@PATH="$(abspath $(BUILD)):$$PATH" examples/demo.sh

test-programs: all $(TEST_PROGRAMS)

# With no sanitizer, the tests wait so much that four at a time leave two cores partly idle.
ifndef SANITIZE
test: TEST_JOBS = 6
endif
test:
	@$(NEED) build run deb test
	@$(MAKE) $(CORES) test-programs s3-server
	@TOPOFS_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest -n $(TEST_JOBS) --dist loadgroup \
		$(or $(TESTS),tests $(LEFT_OUT:%=--ignore=%))

# The tests of installing build programs of their own, which have no sanitizer.
NOT_SANITIZED := tests/e2e/test_install.py

test-asan:
	@$(MAKE) --no-print-directory test BUILD=$(BUILD)/asan SANITIZE=address,undefined CFLAGS='-O1 -g1' \
		LEFT_OUT=$(NOT_SANITIZED)

# The simulation has one thread.
test-tsan:
	@$(MAKE) --no-print-directory test BUILD=$(BUILD)/tsan SANITIZE=thread CFLAGS='-O1 -g1' \
		LEFT_OUT='$(NOT_SANITIZED) tests/sim'

sources = $(shell find .ci include src mountd tests examples -type f $(1))
C_FILES = $(call sources,-name '*.[ch]')
SHELL_FILES = $(call sources,-exec awk 'FNR == 1 && /^.!.*sh$$/ { print FILENAME }' {} +)

format:
	@clang-format -i $(C_FILES)

# A file at a time, so that make runs several at once and checks only what has changed.
$(BUILD)/%.tidy: %.c $(BUILD)/%.o .clang-tidy
	@echo "  TIDY $<"
	@clang-tidy --quiet $< -- $(SOURCE_FLAGS) $(CPPFLAGS) -fno-caret-diagnostics
	@touch $@

tidy: $(patsubst %.c,$(BUILD)/%.tidy,$(wildcard $(SOURCES) tests/*/*.c examples/*/*.c))

lint:
	@$(NEED) build lint
	@clang-format --dry-run --Werror $(C_FILES)
	shellcheck $(SHELL_FILES)
	flake8 examples tests
	for file in $$(find examples -name '*.py'); do mypy --strict "$$file" || exit; done
	@$(MAKE) $(CORES) --keep-going tidy

clean:
	rm -rf $(BUILD)

-include $(patsubst %.o,%.d,$(call objects,$(SOURCES) tests/*/*.c examples/*/*.c))
