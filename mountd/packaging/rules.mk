# Manual pages, installation and the Debian package.

PREFIX ?= /usr/local
PACKAGING := mountd/packaging
VERSION := $(shell sed -n 's/.*TOPOFS_VERSION "\(.*\)"/\1/p' include/topofs/base/settings.h)

MANUALS := $(addprefix $(BUILD)/man/,topofs.8 topofs-supervisor.8 topofs.5)
UNITS := topofs.service topofs-supervisor.service topofs-workers.service
DOCUMENTS := README.md $(wildcard docs/*.*)

BIN_DIR = $(DESTDIR)$(PREFIX)/bin
MAN_DIR = $(DESTDIR)$(PREFIX)/share/man
DOC_DIR = $(DESTDIR)$(PREFIX)/share/doc/topofs
UNIT_DIR = $(DESTDIR)$(PREFIX)/lib/systemd/system

.PHONY: deb install man uninstall

man: $(MANUALS)

$(BUILD)/man/topofs.8: SUMMARY := mount a cluster scheduler as a filesystem
$(BUILD)/man/topofs.8: docs/topofs.md
$(BUILD)/man/topofs-supervisor.8: SUMMARY := run the workers of a topofs cluster on this host
$(BUILD)/man/topofs-supervisor.8: docs/topofs-supervisor.md
$(BUILD)/man/topofs.5: SUMMARY := the files of a topofs mount, and topology files
$(BUILD)/man/topofs.5: docs/tree.md docs/topologies.md
$(MANUALS): $(PACKAGING)/make-manual $(PACKAGING)/manual.awk
	@mkdir -p $(@D)
	@echo "  MAN $@"
	@$(PACKAGING)/make-manual $(@F) $(VERSION) '$(SUMMARY)' $(filter %.md,$^) > $@

install: all man
	install -D -m 755 -t "$(BIN_DIR)" $(PROGRAMS)
	install -D -m 644 -t "$(MAN_DIR)/man5" $(filter %.5,$(MANUALS))
	install -D -m 644 -t "$(MAN_DIR)/man8" $(filter %.8,$(MANUALS))
	install -D -m 644 -t "$(UNIT_DIR)" $(addprefix $(PACKAGING)/,$(UNITS))
	cd "$(UNIT_DIR)" && sed -i 's|@BIN@|$(PREFIX)/bin|' $(UNITS)
	install -d "$(DOC_DIR)"
	tar -c --exclude=__pycache__ --mode=go=rX $(DOCUMENTS) examples | \
		tar -xp --no-same-owner -C "$(DOC_DIR)"
	chmod 755 "$(DOC_DIR)/docs"

uninstall:
	rm -f $(foreach program,$(PROGRAMS),"$(BIN_DIR)/$(notdir $(program))")
	rm -f $(foreach page,$(MANUALS),"$(MAN_DIR)/$(subst .,man,$(suffix $(page)))/$(notdir $(page))")
	rm -f $(foreach unit,$(UNITS),"$(UNIT_DIR)/$(unit)")
	rm -rf "$(DOC_DIR)"

deb:
	@$(NEED) build deb
	@rm -rf $(BUILD)/deb
	@$(MAKE) $(CORES) --silent install PREFIX=/usr DESTDIR=$(BUILD)/deb/debian/topofs
	@$(PACKAGING)/make-deb $(BUILD)/deb $(VERSION) $(BUILD)
