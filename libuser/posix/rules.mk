# SPDX-License-Identifier: MIT
# libkgo-posix: all of libkgo, and wrappers of libc's functions. wrapper.h explains the renaming.

posix_soname := libkgo-posix.so.1
posix_directory := $(O)/obj/libuser/posix
posix_forwarders := $(call objects,libuser/posix/forwarders.c)
posix_objects := $(filter-out $(posix_forwarders),$(call objects,$(posix_sources)))

NM ?= nm

lib: $(O)/libkgo-posix.so

# A cancellation, or an exception from a signal handler, runs the cleanup functions.
$(posix_objects): KGO_CFLAGS += $(lib_cflags) $(LIB_LTO) -fexceptions
$(posix_forwarders): private KGO_CFLAGS += $(lib_cflags) -iquote $(posix_directory)
$(posix_forwarders): $(posix_directory)/wrapper_list.inc

$(posix_directory)/combined.o: $(lib_objects) $(posix_objects) $(wildcard libuser/*/)
	$(call show,LD) $(CC) -r -nostdlib $(finish_lto) -o $@ $(lib_objects) $(posix_objects)

$(posix_directory)/wrapper_list.inc: $(posix_directory)/combined.o
	$(call show,GEN) $(NM) $< | sed -n 's/.* T wrap_\([[:alnum:]_]*\)$$/FORWARD(\1)/p' >$@

$(posix_directory)/renamed.o: $(posix_directory)/combined.o $(posix_directory)/wrapper_list.inc
	$(call show,GEN) sed 's/FORWARD(\(.*\))/wrap_\1 \1\n\1 libc_\1/' $(word 2,$^) >$@.names && \
		$(OBJCOPY) --redefine-syms=$@.names $< $@

$(posix_directory)/exports.map: libuser/posix/rules.mk
	$(call show,GEN) echo '{ local: libc_*; };' >$@

$(O)/$(posix_soname): $(posix_directory)/renamed.o $(posix_forwarders) $(posix_directory)/exports.map
	$(call link_shared_library)

$(O)/libkgo-posix.so: $(O)/$(posix_soname)
	$(call show,LN) ln -sf $(<F) $@
