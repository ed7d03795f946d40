// SPDX-License-Identifier: MIT
/*
 * The backtrace of the code that a signal has interrupted. It calls the unwinder directly, because
 * backtrace() would first load it with dlopen(), and the signal may have interrupted malloc().
 */

#include <unwind.h>

#include "runtime/backtrace.h"
#include "base/libc_symbol.h"
#include "core/message.h"
#include "runtime/dump.h"

constexpr int MAX_LINES = 32;
/* Bounds the time to unwind a runaway recursion, which can have half a million frames. */
constexpr int MAX_FRAMES = 10000;

/* Consecutive frames with the same address, as in a direct recursion, share a line. */
struct backtrace {
	uintptr_t address; /* of the line that is pending */
	int repeat_count;
	int frame_count, line_count;
};

static void backtrace_flush_line(struct backtrace *trace)
{
	int first_frame = trace->frame_count - trace->repeat_count;
	char location[CODE_ADDRESS_SIZE];

	if (!trace->repeat_count)
		return;
	format_code_address(location, trace->address);
	if (trace->repeat_count == 1)
		log_message("  #%d %s", first_frame, location);
	else
		log_message("  #%d %s (%d times)", first_frame, location, trace->repeat_count);
	trace->repeat_count = 0;
	trace->line_count++;
}

static _Unwind_Reason_Code backtrace_add_frame(struct _Unwind_Context *context, void *arg)
{
	struct backtrace *trace = arg;
	int is_interrupted;
	uintptr_t address = _Unwind_GetIPInfo(context, &is_interrupted);

	/* Skip the frames of the signal handler, and the outermost frame's null return address. */
	if (!address || (!trace->frame_count && !is_interrupted))
		return _URC_NO_REASON;
	/* A return address may belong to the line after the call. */
	address -= !is_interrupted;
	if (address != trace->address || trace->frame_count == MAX_FRAMES)
		backtrace_flush_line(trace);
	if (trace->line_count == MAX_LINES || trace->frame_count == MAX_FRAMES) {
		log_message("  further frames are omitted");
		return _URC_END_OF_STACK;
	}
	trace->address = address;
	trace->repeat_count++;
	trace->frame_count++;
	return _URC_NO_REASON;
}

static _Unwind_Reason_Code stop_unwinding(struct _Unwind_Context *, void *)
{
	return _URC_END_OF_STACK;
}

/* In a static program, the unwinder's first use sorts its tables, and calls malloc() for that. */
void backtrace_init(void)
{
	if (libc_is_static())
		_Unwind_Backtrace(stop_unwinding, nullptr);
}

/* Writes the innermost frames to stderr. Called from a signal handler. */
void backtrace_log_interrupted_frames(void)
{
	struct backtrace trace = {};

	_Unwind_Backtrace(backtrace_add_frame, &trace);
	backtrace_flush_line(&trace);
}
