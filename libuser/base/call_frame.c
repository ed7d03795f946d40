// SPDX-License-Identifier: MIT
/*
 * Reduces the DWARF call frame information of one return address to a struct kgo_unwind_rule. It
 * supports what compilers emit for ordinary functions; anything else yields KGO_UNWIND_NONE.
 */

#include <stdcountof.h>
#include <string.h>

#include "base/call_frame.h"

enum {
	DW_CFA_nop = 0x00,
	DW_CFA_advance_loc1 = 0x02,
	DW_CFA_advance_loc2 = 0x03,
	DW_CFA_advance_loc4 = 0x04,
	DW_CFA_offset_extended = 0x05,
	DW_CFA_restore_extended = 0x06,
	DW_CFA_remember_state = 0x0a,
	DW_CFA_restore_state = 0x0b,
	DW_CFA_def_cfa = 0x0c,
	DW_CFA_def_cfa_register = 0x0d,
	DW_CFA_def_cfa_offset = 0x0e,
	DW_CFA_AARCH64_negate_ra_state = 0x2d,
	DW_CFA_GNU_args_size = 0x2e,
	/* These have an operand in the bits of DW_CFA_OPERAND_MASK. */
	DW_CFA_advance_loc = 0x40,
	DW_CFA_offset = 0x80,
	DW_CFA_restore = 0xc0,
	DW_CFA_OPERAND_MASK = 0x3f,

	DW_EH_PE_sdata4 = 0x0b,
	DW_EH_PE_FORMAT_MASK = 0x0f,
};

/* libgcc exports this function, but declares it in no installed header. */
struct dwarf_eh_bases {
	void *text, *data, *function;
};

const uint8_t *_Unwind_Find_FDE(void *pc, struct dwarf_eh_bases *bases);

/* A row of the call frame table. An offset of 0 means that the register has not been saved. */
struct row {
	uint64_t cfa_register, cfa_offset;
	int64_t pc_offset, fp_offset;
};

struct interpreter {
	const uint8_t *cursor, *end; /* in a CIE or an FDE */
	uint64_t code_alignment, pc_register;
	int64_t data_alignment;
	uintptr_t location; /* the first instruction that @row describes */
	struct row row, initial_row, remembered_rows[4];
	size_t remembered_count;
};

/* Reads a little-endian number of @size bytes. */
static uint32_t read_fixed(struct interpreter *state, size_t size)
{
	uint32_t value = 0;

	memcpy(&value, state->cursor, size);
	state->cursor += size;
	return value;
}

static uint64_t read_uleb128(struct interpreter *state)
{
	uint64_t value = 0;

	for (unsigned int shift = 0;; shift = (shift + 7) % 64) {
		value |= (uint64_t)(*state->cursor & 0x7f) << shift;
		if (!(*state->cursor++ & 0x80))
			return value;
	}
}

static void start_entry(struct interpreter *state, const uint8_t *entry)
{
	state->cursor = entry;
	state->end = entry + sizeof(uint32_t) + read_fixed(state, sizeof(uint32_t));
}

/* Moves to the instructions of @cie. Returns false for a signal frame, or an unusual encoding. */
static bool read_cie_header(struct interpreter *state, const uint8_t *cie)
{
	const char *augmentation;
	size_t augmentation_size;

	start_entry(state, cie);
	/* Skip the ID and the version. */
	augmentation = (const char *)state->cursor + sizeof(uint32_t) + 1;
	if (strcmp(augmentation, "zR") && strcmp(augmentation, "zPLR"))
		return false;
	state->cursor = (const uint8_t *)augmentation + strlen(augmentation) + 1;
	state->code_alignment = read_uleb128(state);
	/* An SLEB128 from -64 to -1. */
	if (*state->cursor >> 6 != 1)
		return false;
	state->data_alignment = *state->cursor++ - 0x80;
	state->pc_register = read_uleb128(state);
	augmentation_size = read_uleb128(state);
	state->cursor += augmentation_size;
	/* The data of "R": the encoding of the addresses in an FDE. */
	return (state->cursor[-1] & DW_EH_PE_FORMAT_MASK) == DW_EH_PE_sdata4;
}

static void set_offset(struct interpreter *state, uint64_t number)
{
	int64_t offset = -state->data_alignment * read_uleb128(state);

	if (number == state->pc_register)
		state->row.pc_offset = offset;
	else if (number == ARCH_DWARF_FP)
		state->row.fp_offset = offset;
}

static void restore_offset(struct interpreter *state, uint64_t number)
{
	if (number == state->pc_register)
		state->row.pc_offset = state->initial_row.pc_offset;
	else if (number == ARCH_DWARF_FP)
		state->row.fp_offset = state->initial_row.fp_offset;
}

/* Returns false if the next instruction is not supported. */
static bool execute_instruction(struct interpreter *state)
{
	uint8_t opcode = *state->cursor++, operand = opcode & DW_CFA_OPERAND_MASK;

	switch (opcode & ~DW_CFA_OPERAND_MASK ?: opcode) {
	case DW_CFA_advance_loc:
		state->location += operand * state->code_alignment;
		return true;
	case DW_CFA_advance_loc1:
	case DW_CFA_advance_loc2:
	case DW_CFA_advance_loc4:
		state->location += read_fixed(state, 1 << (opcode - DW_CFA_advance_loc1)) *
				   state->code_alignment;
		return true;
	case DW_CFA_offset:
	case DW_CFA_offset_extended:
		set_offset(state, opcode == DW_CFA_offset_extended ? read_uleb128(state) : operand);
		return true;
	case DW_CFA_restore:
	case DW_CFA_restore_extended:
		restore_offset(state,
			       opcode == DW_CFA_restore_extended ? read_uleb128(state) : operand);
		return true;
	case DW_CFA_remember_state:
		if (state->remembered_count == countof(state->remembered_rows))
			return false;
		state->remembered_rows[state->remembered_count++] = state->row;
		return true;
	case DW_CFA_restore_state:
		if (!state->remembered_count)
			return false;
		state->row = state->remembered_rows[--state->remembered_count];
		return true;
	case DW_CFA_def_cfa:
		state->row.cfa_register = read_uleb128(state);
		[[fallthrough]];
	case DW_CFA_def_cfa_offset:
		state->row.cfa_offset = read_uleb128(state);
		return true;
	case DW_CFA_def_cfa_register:
		state->row.cfa_register = read_uleb128(state);
		return true;
	case DW_CFA_GNU_args_size:
		read_uleb128(state);
		return true;
	default:
		return opcode == DW_CFA_nop || opcode == DW_CFA_AARCH64_negate_ra_state;
	}
}

/* Executes the instructions of the current entry that describe the code before @pc. */
static bool execute_entry(struct interpreter *state, uintptr_t pc)
{
	while (state->cursor < state->end && state->location < pc) {
		if (!execute_instruction(state))
			return false;
	}
	return true;
}

/* Sets @state->row to that of the call that returns to @pc. Returns false if there is none. */
static bool find_row(struct interpreter *state, uintptr_t pc)
{
	struct dwarf_eh_bases bases;
	const uint8_t *fde = _Unwind_Find_FDE((void *)(pc - 1), &bases);
	size_t augmentation_size;

	if (!fde)
		return false;
	/* An FDE continues with the distance back to its CIE, and its range of addresses. */
	start_entry(state, fde);
	if (!read_cie_header(state, fde + sizeof(uint32_t) - read_fixed(state, sizeof(uint32_t))) ||
	    !execute_entry(state, pc))
		return false;
	state->initial_row = state->row;
	start_entry(state, fde);
	state->cursor += 3 * sizeof(uint32_t);
	augmentation_size = read_uleb128(state);
	state->cursor += augmentation_size;
	state->location = (uintptr_t)bases.function;
	return execute_entry(state, pc);
}

/* Returns the rule for the return address @pc, whose object must stay loaded meanwhile. */
struct kgo_unwind_rule call_frame_find_rule(uintptr_t pc)
{
	struct interpreter state = {};
	const struct row *row = &state.row;

	if (!find_row(&state, pc) || !row->pc_offset || row->cfa_offset > KGO_COMPACT_MAX_LIVE ||
	    (row->cfa_register != ARCH_DWARF_SP && row->cfa_register != ARCH_DWARF_FP))
		return (struct kgo_unwind_rule){ .pc = pc };
	return (struct kgo_unwind_rule){
		.pc = pc,
		.type = row->cfa_register == ARCH_DWARF_SP ? KGO_UNWIND_FROM_SP :
							     KGO_UNWIND_FROM_FP,
		.cfa_offset = row->cfa_offset,
		.pc_offset = row->pc_offset,
		.fp_offset = row->fp_offset,
	};
}
