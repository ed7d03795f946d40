// SPDX-License-Identifier: GPL-2.0
/*
 * The bytes below a stack pointer are not always dead. If a task parks in a coroutine, or in a signal
 * handler, whose stack is an array on the task's own, then the frames of the array's owner lie below.
 * So a stack is trimmed only if its frames form one ascending chain from the saved stack pointer to
 * the task's outermost frame. The library supplies the rule for each return address, from the
 * program's unwind tables. Rules and stacks are untrusted, and only select words of a raw record.
 */

#include <linux/log2.h>
#include <linux/slab.h>

#include "kmod/mm/unwind.h"

/* More than the frames that one stack can have, which are at least 16 bytes each. */
#define KGO_MAX_UNWIND_RULES (KGO_COMPACT_MAX_LIVE / 8)
/* A function may use this many bytes below its stack pointer on x86-64. */
#define KGO_RED_ZONE_SIZE 128

struct kgo_frame {
	u64 pc, sp, fp;
};

struct kgo_rule_node {
	struct rb_node node;
	struct kgo_unwind_rule rule;
};

static struct kgo_unwind_rule *kgo_node_get_rule(const struct rb_node *node)
{
	return node ? &rb_entry(node, struct kgo_rule_node, node)->rule : NULL;
}

static int kgo_compare_pc(const void *pc, const struct rb_node *node)
{
	u64 a = *(const u64 *)pc, b = kgo_node_get_rule(node)->pc;

	return (a > b) - (a < b);
}

static int kgo_compare_nodes(struct rb_node *a, const struct rb_node *b)
{
	return kgo_compare_pc(&kgo_node_get_rule(a)->pc, b);
}

void kgo_unwinder_clear(struct kgo_unwinder *unwinder)
{
	struct kgo_rule_node *entry, *next;

	rbtree_postorder_for_each_entry_safe(entry, next, &unwinder->rules, node) kfree(entry);
	*unwinder = (struct kgo_unwinder){};
}

/* Returns 0, -EINVAL, -ENOMEM, or -EEXIST if @rule->pc has a rule. */
int kgo_unwinder_add_rule(struct kgo_unwinder *unwinder, const struct kgo_unwind_rule *rule)
{
	struct kgo_rule_node *entry;

	if (rule->type > KGO_UNWIND_OUTERMOST)
		return -EINVAL;
	if (unwinder->rule_count == KGO_MAX_UNWIND_RULES)
		kgo_unwinder_clear(unwinder);
	entry = kmalloc(sizeof(*entry), KGO_GFP_OPTIONAL);
	if (!entry)
		return -ENOMEM;
	entry->rule = *rule;
	if (rb_find_add(&entry->node, &unwinder->rules, kgo_compare_nodes)) {
		kfree(entry);
		return -EEXIST;
	}
	unwinder->rule_count++;
	return 0;
}

static u64 kgo_record_read_word(const struct kgo_record *raw, unsigned long offset)
{
	const u64 *word = kgo_record_find_word(raw, offset);

	return word ? READ_ONCE(*word) : 0;
}

/* Replaces @frame with its caller's. Returns false unless that lies above it, up to @limit. */
static bool kgo_frame_unwind(struct kgo_frame *frame, const struct kgo_unwind_rule *rule,
			     const struct kgo_record *raw, struct kgo_slot slot, u64 limit)
{
	u64 cfa = (rule->type == KGO_UNWIND_FROM_FP ? frame->fp : frame->sp) + rule->cfa_offset;

	if (rule->type == KGO_UNWIND_NONE || cfa <= frame->sp || cfa > limit || cfa % 16 ||
	    max(rule->pc_offset, rule->fp_offset) > cfa - frame->sp)
		return false;
	frame->sp = cfa;
	if (rule->fp_offset)
		frame->fp = kgo_record_read_word(raw, cfa - rule->fp_offset - slot.start);
	/* arm64 keeps a pointer authentication code above the bits of the address. */
	frame->pc = kgo_record_read_word(raw, cfa - rule->pc_offset - slot.start) &
		    (roundup_pow_of_two(TASK_SIZE) - 1);
	return frame->pc;
}

/*
 * Assembly code may switch stacks without saying so in its unwind table. It then usually keeps the
 * old stack pointer in a register that a callee saves, or on the new stack. So this returns the lowest
 * address that is within the red zone of a pointer in [@sp, @end), or else @sp. A pointer to the
 * bottom of the stack is one of its bounds, which the library too leaves in uninitialized variables.
 */
static u64 kgo_find_lowest_referenced(const struct kgo_record *raw, struct kgo_slot slot, u64 sp,
				      u64 end)
{
	u64 lowest = sp;

	for (u64 address = sp, page_end; address < end; address = page_end) {
		const u64 *word = kgo_record_find_word(raw, address - slot.start);

		page_end = min_t(u64, PAGE_ALIGN(address + 1), end);
		for (; word && address < page_end; address += sizeof(*word), word++) {
			u64 target = READ_ONCE(*word);

			if (target < sp && target >= slot.start + KGO_RED_ZONE_SIZE &&
			    target != slot.start + KGO_STACK_GUARD)
				lowest = min(lowest, target - KGO_RED_ZONE_SIZE);
		}
	}
	return lowest;
}

/**
 * kgo_unwinder_find_live_offset() - find where the live bytes of a stack start
 * @unwinder: the rules of the current process
 * @raw: the content of @slot, which may change meanwhile
 * @slot: the slot of the stack
 * @top: the address in @slot of its struct kgo_stack_top
 * @unknown_pc: set to a return address that has no rule, if there is one; otherwise unchanged
 *
 * Return: the offset in @slot below which the task needs nothing, or 0 if that cannot be shown.
 */
unsigned long kgo_unwinder_find_live_offset(struct kgo_unwinder *unwinder,
					    const struct kgo_record *raw, struct kgo_slot slot,
					    unsigned long top, u64 *unknown_pc)
{
	u64 sp = kgo_record_read_word(raw, top + offsetof(struct kgo_stack_top, sp) - slot.start);
	struct kgo_frame frame = { .pc = KGO_SWITCH_PC, .sp = sp };
	const struct kgo_unwind_rule *rule;

	/* sp is 0 while the task runs, and is outside the slot if it has parked on another stack. */
	if (sp < slot.start || sp % sizeof(u64) || top - sp > KGO_COMPACT_MAX_LIVE)
		return 0;
	while ((rule = kgo_node_get_rule(rb_find(&frame.pc, &unwinder->rules, kgo_compare_pc)))) {
		if (rule->type == KGO_UNWIND_OUTERMOST)
			return kgo_find_lowest_referenced(raw, slot, sp, frame.sp) - slot.start;
		if (!kgo_frame_unwind(&frame, rule, raw, slot, top))
			return 0;
	}
	*unknown_pc = frame.pc;
	return 0;
}
