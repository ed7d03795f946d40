# SPDX-License-Identifier: MIT
# Installing, uninstalling and packaging, included by the top Makefile.

packaging := tools/packaging
sourcedir = $(prefix)/src/kgo-$(version)
module_sources = $(wildcard kmod/*.[ch] kmod/*/*.[ch] uapi/*.h)
cmakedir = $(libdir)/cmake/kgo
includedir_from_libdir = $(shell realpath -ms --relative-to='$(libdir)' '$(includedir)')
libdir_from_bindir = $(shell realpath -m --relative-to='$(DESTDIR)$(bindir)' '$(DESTDIR)$(libdir)')

parts := lib tool man dkms udev module
installs := $(parts:%=install-%)
uninstalls := $(parts:%=uninstall-%)

.PHONY: userspace install install-userspace $(installs)
.PHONY: uninstall uninstall-userspace $(uninstalls)

userspace: lib tool man
install: install-module install-userspace
uninstall: uninstall-module uninstall-userspace
install-userspace: $(filter-out %-module,$(installs)) install-vm
uninstall-userspace: $(filter-out %-module,$(uninstalls)) uninstall-vm

install-lib: lib
install-tool: tool
install-man: man

# A part lists its files once, as calls of these verbs, to which uninstalling gives other meanings.
$(installs): own = install -d '$(DESTDIR)$(1)'
$(installs): copy = install -D -m 644 -t '$(DESTDIR)$(2)' $(1)
$(installs): copy_as = install -D -m $(or $(3),644) $(1) '$(DESTDIR)$(2)'
$(installs): fill_in = sed $(foreach name,prefix includedir libdir version soname \
	posix_soname includedir_from_libdir, \
	-e 's|@$(name)@|$($(name))|') $(1) | $(call copy_as,/dev/stdin,$(2))
$(installs): symlink = install -d "$$(dirname '$(DESTDIR)$(2)')" && ln -sf '$(1)' '$(DESTDIR)$(2)'
$(installs): pages = $(call own,$(2)) && cp -P --preserve=mode $(O)/docs/man/$(1) '$(DESTDIR)$(2)'

$(uninstalls): own = $(RM) -r '$(DESTDIR)$(1)'
$(uninstalls): copy = $(RM) $(foreach file,$(notdir $(1)),'$(DESTDIR)$(2)/$(file)')
$(uninstalls): copy_as = $(RM) '$(DESTDIR)$(2)'
$(uninstalls): fill_in = $(copy_as)
$(uninstalls): symlink = $(copy_as)
$(uninstalls): prune = @rmdir '$(DESTDIR)$(1)' 2>/dev/null || true
$(uninstalls): pages = $(RM) '$(DESTDIR)$(2)'/$(1)

# $(call shared_library,SONAME): the file, and its links for the loader and for the linker.
define shared_library
$(call copy_as,$(O)/$(1),$(libdir)/$(1).$(version))
$(call symlink,$(1).$(version),$(libdir)/$(1))
$(call symlink,$(1),$(libdir)/$(basename $(1)))
endef

# Only root can refresh the system's indexes, and a staged tree has none.
refresh = $(if $(DESTDIR)$(filter-out 0,$(shell id -u)),,PATH=$$PATH:/sbin $(1))

install-lib uninstall-lib:
	$(call own,$(includedir)/kgo)
	$(call copy,$(wildcard uapi/*.h),$(includedir)/kgo/uapi)
	$(call copy,$(wildcard libuser/include/kgo/*.hpp),$(includedir)/kgo)
	$(call copy,libuser/include/kgo.h libuser/include/kgo.hpp,$(includedir))
	$(call copy,$(O)/libkgo.a,$(libdir))
	$(call shared_library,$(soname))
	$(call shared_library,$(posix_soname))
	$(call fill_in,$(packaging)/kgo.pc.in,$(libdir)/pkgconfig/kgo.pc)
	$(call fill_in,$(packaging)/kgo-posix.pc.in,$(libdir)/pkgconfig/kgo-posix.pc)
	$(call own,$(cmakedir))
	$(call fill_in,$(packaging)/kgo-config.cmake.in,$(cmakedir)/kgo-config.cmake)
	$(call fill_in,$(packaging)/kgo-config-version.cmake.in,$(cmakedir)/kgo-config-version.cmake)
	$(call refresh,ldconfig)

# kgo run finds libkgo-posix in the parent of its executable's directory.
install-tool uninstall-tool:
	$(call copy_as,$(O)/bin/kgo,$(libdir)/kgo/kgo,755)
	$(call symlink,$(libdir_from_bindir)/kgo/kgo,$(bindir)/kgo)
	$(call prune,$(libdir)/kgo)
	$(call own,$(datadir)/kgo)
	$(call copy,$(gdb_script),$(datadir)/kgo)

install-man uninstall-man:
	$(call pages,kgo.1,$(mandir)/man1)
	$(call pages,kgo-vm.1,$(mandir)/man1)
	$(call pages,libkgo.3,$(mandir)/man3)
	$(call pages,kgo_*.3,$(mandir)/man3)

# The module's source, from which both DKMS and kgo-vm build.
install-dkms uninstall-dkms:
	$(call own,$(sourcedir))
	$(call copy,Kbuild,$(sourcedir))
	$(foreach directory,$(sort $(dir $(module_sources))), \
		$(call copy,$(wildcard $(directory)*.[ch]),$(sourcedir)/$(directory)) &&) true
	$(call fill_in,$(packaging)/dkms.conf.in,$(sourcedir)/dkms.conf)

install-udev uninstall-udev:
	$(call copy,$(packaging)/60-kgo.rules,$(prefix)/lib/udev/rules.d)
	$(call copy,$(packaging)/kgo.conf,$(prefix)/lib/modules-load.d)

# What is installed has to suit this machine, never the guest.
install-module uninstall-module: KDIR ?= /lib/modules/$(shell uname -r)/build
install-module: module-to-install

.PHONY: module-to-install
module-to-install:
	@test -n '$(release)'
	@tools/vm/build-module '$(KDIR)' '$(O)/kmod/$(release)'

# The headers may be gone by now.
uninstall-module: release = $(or $(shell tools/kernel-release '$(KDIR)' 2>/dev/null),$(shell uname -r))

install-module uninstall-module:
	$(call copy,$(O)/kmod/$(release)/kgo.ko,$(moduledir))
	$(if $(wildcard /lib/modules/$(release)/kernel),$(call refresh,depmod '$(release)'))

.PHONY: deb
deb:
	@tools/deps build tool docs deb
	@$(packaging)/build-debs $(version)
