/* SPDX-License-Identifier: MIT */
/*
 * The local run queue, run-next and the global queue. Each step makes at most one access to memory
 * that another thread may change, or is one atomic operation.
 *
 * The owner of P 0 readies Gs, an external thread submits more, and every owner picks and steals in
 * any order. The invariants: a picked G is in queued_gs, and between operations the queues contain
 * exactly queued_gs.
 *
 * An operation starts only if its first load would find a G. Otherwise it would have no effect, or
 * be equivalent to one that starts later.
 */

#include "check.pml"

#ifndef PS
#define PS 2
#endif
#ifndef RUN_QUEUE_SIZE
#define RUN_QUEUE_SIZE 2
#endif
#ifndef READIES
#define READIES (RUN_QUEUE_SIZE + 2) /* enough to overflow the local run queue */
#endif
#ifndef SUBMITS
#define SUBMITS 0
#endif
#ifndef STEALS
#define STEALS 2
#endif
#ifndef YIELDS
#define YIELDS 0
#endif

#define GS (READIES + SUBMITS)
#define RUN_QUEUE_HALF (RUN_QUEUE_SIZE / 2)
#define WRAP(n) ((n) & 255)

/* The counters start at 255, so that they wrap at the first push. */
byte head[PS] = 255, tail[PS] = 255, slots[PS * RUN_QUEUE_SIZE], run_next[PS];
#define slot(p, i) slots[(p) * RUN_QUEUE_SIZE + (i) % RUN_QUEUE_SIZE]

byte global_head, global_tail, next[GS + 1];
bit consumer_lock;

/* Auxiliary variables, which the implementation does not have. */
short queued_gs;
byte uncreated_gs = GS, readies = READIES, steals = STEALS, yields = YIELDS, operations;

#define LOCALS byte batch[RUN_QUEUE_HALF + 1], n, g, h, i; bit ok

inline clear_batch()
{
	for (i : 0 .. RUN_QUEUE_HALF) {
		batch[i] = 0
	}
	i = 0; n = 0
}

/* kgo_run_queue_push(). Only the owner writes the tail, so its load is not a separate step. */
inline run_queue_push(p, pushed_g)
{
#ifdef NO_FULL_CHECK
	ok = true;
#else
	ok = WRAP(tail[p] - head[p]) < RUN_QUEUE_SIZE;
#endif
	if
	:: atomic { ok ->
#ifdef TAIL_BEFORE_SLOT
		tail[p] = WRAP(tail[p] + 1) }
		slot(p, WRAP(tail[p] - 1)) = pushed_g
#else
		slot(p, tail[p]) = pushed_g }
		tail[p] = WRAP(tail[p] + 1)
#endif
	:: else
	fi
}

/* One iteration of kgo_run_queue_pop(), into g. h is the head that it has read. */
inline run_queue_pop(p)
{
	if
	:: h != tail[p] ->
		g = slot(p, h);
		atomic {
			if
#ifdef POP_WITHOUT_CAS
			:: true -> head[p] = WRAP(h + 1)
#else
			:: head[p] == h -> head[p] = WRAP(h + 1)
#endif
			:: else -> g = 0
			fi;
			h = 0
		}
	:: atomic { h == tail[p] -> h = 0 }
	fi
}

/* kgo_run_queue_pop_half(), into batch and n. h is the head that it has read. */
inline run_queue_pop_half(p)
{
	atomic {
		n = WRAP(tail[p] - h);
#ifndef NO_SIZE_CHECK
		n = (n > RUN_QUEUE_SIZE -> 0 : n);
#endif
		n = n - n / 2;
		check(overrun, n <= RUN_QUEUE_HALF)
	}
#ifdef CAS_BEFORE_READ
	atomic { n = (head[p] == h -> n : 0); head[p] = WRAP(head[p] + n) }
#endif
	do
	:: atomic { i < n -> batch[i] = slot(p, h + i); i++ }
	:: atomic { i == n ->
#ifndef CAS_BEFORE_READ
		if
		:: n && head[p] == h -> head[p] = WRAP(h + n)
		:: else -> clear_batch()
		fi;
#endif
		h = 0; i = 0
	   }
		break
	od
}

/*
 * kgo_run_queue_push_batch(). It drops a G if the queue is full. The code publishes the tail once,
 * which is one of the interleavings of these single pushes.
 */
inline run_queue_push_batch(p)
{
	do
	:: i < n -> run_queue_push(p, batch[i]); atomic { ok = false; i++ }
	:: atomic { i >= n -> clear_batch() } break
	od
}

/* kgo_global_queue_push(), of the batch. */
inline global_queue_push()
{
	do
#ifdef STALE_LINK
	:: atomic { i < n -> next[batch[i]] = (i + 1 < n -> batch[i + 1] : next[batch[i]]); i++ }
#else
	:: atomic { i < n -> next[batch[i]] = (i + 1 < n -> batch[i + 1] : 0); i++ }
#endif
#ifdef PUSH_WITHOUT_XCHG
	:: i == n -> h = global_tail; global_tail = batch[n - 1]; break
#else
	:: atomic { i == n -> h = global_tail; global_tail = batch[n - 1] } break
#endif
	od;
	atomic {
		if
		:: h -> next[h] = batch[0]
		:: else -> global_head = batch[0]
		fi;
		h = 0;
		clear_batch()
	}
}

#ifdef NO_CONSUMER_LOCK
#define may_pop_global global_tail
#else
#define may_pop_global (global_tail && !consumer_lock)
#endif

/* kgo_global_queue_pop(), into batch and n, with consumer_lock set. h is its "next". */
inline global_queue_pop()
{
	g = global_head;
	do
	:: atomic { g && n < RUN_QUEUE_HALF -> h = next[g] }
#ifndef HEAD_AFTER_CAS
		global_head = h;
#endif
		if
		:: h
#ifdef GLOBAL_POP_WITHOUT_CAS
		:: atomic { !h -> global_tail = 0 }
#else
		:: atomic { !h && global_tail == g -> global_tail = 0 }
		:: !h && global_tail != g ->
#ifndef NO_HEAD_RESTORE
			global_head = g;
#endif
			break
#endif
		fi;
#ifdef HEAD_AFTER_CAS
		global_head = h;
#endif
		atomic { batch[n] = g; n++; g = h; h = 0 }
	:: !g || n == RUN_QUEUE_HALF -> break
	od;
	atomic { consumer_lock = false; g = 0 }
}

/* run_queue_push_tail() and run_queue_overflow(), of g. */
inline run_queue_push_tail(p)
{
	run_queue_push(p, g);
	if
	:: atomic { ok -> ok = false; g = 0 }
	:: atomic { !ok -> h = head[p] }
		run_queue_pop_half(p);
		if :: n -> global_queue_push() :: else fi;
		atomic { batch[0] = g; n = 1; g = 0 }
		global_queue_push()
	fi
}

/* run_queue_pop_next(), into g, once it has seen a G there. */
inline run_queue_pop_next(p)
{
#ifdef PICK_WITHOUT_XCHG
	g = run_next[p]; run_next[p] = 0
#else
	atomic { g = run_next[p]; run_next[p] = 0 }
#endif
}

/* The CAS of kgo_steal_run_next(). Aborting after the victim switches equals a failed CAS. */
inline steal_run_next(p)
{
	atomic {
		if
#ifdef STEAL_WITHOUT_CAS
		:: true -> run_next[p] = 0; n = 1
#else
		:: run_next[p] == batch[0] -> run_next[p] = 0; n = 1
#endif
		:: else -> batch[0] = 0
		fi
	}
}

inline create_g(new_g)
{
	operations++; new_g = uncreated_gs; queued_gs = queued_gs | 1 << uncreated_gs;
	uncreated_gs--
}

/* Temporaries of end_operation(). */
hidden short found_gs;
hidden byte cursor, last, p_index;

inline mark_found(found_g)
{
	check(run_twice, !(found_gs & 1 << found_g));
	found_gs = found_gs | 1 << found_g
}

/* Ends an operation. If no other is in progress, compares the queues with queued_gs. */
inline end_operation()
{
	operations--;
	d_step {
		if
		:: operations
		:: else ->
			found_gs = 0; last = 0;
			for (p_index : 0 .. PS - 1) {
				if :: run_next[p_index] -> mark_found(run_next[p_index]) :: else fi;
				cursor = head[p_index];
				do
				:: cursor != tail[p_index] ->
					mark_found(slot(p_index, cursor)); cursor = WRAP(cursor + 1)
				:: else -> break
				od
			}
			cursor = global_head;
			do
			:: cursor -> mark_found(cursor); last = cursor; cursor = next[cursor]
			:: else -> break
			od;
			check(run_twice, !(found_gs & ~queued_gs));
			check(lost_task, found_gs == queued_gs && last == global_tail)
		fi
	}
}

#define me _pid
#define run_queue_is_empty(p) (head[p] == tail[p])
#define may_steal (steals && p != me && run_queue_is_empty(me))

active [PS] proctype owner()
{
	LOCALS;
	byte p;

end:	atomic {
		select(p : 0 .. PS - 1);
		if
		:: me == 0 && p == me && readies -> /* g_make_runnable() */
			readies--; create_g(g);
			if :: run_next[me] -> goto enqueue :: else -> goto fill_run_next fi
		:: run_next[p] -> operations++; goto pick_next
		:: !run_queue_is_empty(p) -> operations++; h = head[p]; goto pop
		:: p == me && run_queue_is_empty(me) && may_pop_global ->
			operations++; consumer_lock = true; goto pop_global
		:: may_steal && !run_queue_is_empty(p) ->
			operations++; steals--; h = head[p]; goto steal
		:: may_steal && run_next[p] ->
			operations++; steals--; batch[0] = run_next[p]; goto steal_next
		:: else -> p = 0; goto end
		fi
	}

fill_run_next:
	atomic { run_next[me] = g; g = 0; goto done }
enqueue:
	run_queue_push_tail(me);
	goto done;

	/* pick_in_default_order(), pick_for_fairness() and pick_from_other_p() */
pick_next:
	run_queue_pop_next(p);
	goto picked;
pop:	run_queue_pop(p);
picked:	atomic {
		check(run_twice, !g || queued_gs & 1 << g);
		if
		:: queued_gs = queued_gs & ~(1 << g); g = 0; goto done
		:: g && yields -> /* kgo_yield() */
			yields--; p = 0;
			if :: !global_tail -> goto enqueue :: else -> batch[0] = g; n = 1; g = 0 fi
		fi
	}
	global_queue_push();
	goto done;

	/* kgo_steal_work(). pick_from_global_queue() differs only in running the first G. */
pop_global:
	global_queue_pop();
	goto fill;
steal:	run_queue_pop_half(p);
	goto fill;
steal_next:
	steal_run_next(p);
fill:	run_queue_push_batch(me);
	atomic { skip; done: p = 0; end_operation(); goto end }
}

/* g_make_runnable(), on an external thread. */
active proctype external_thread()
{
	LOCALS;

end:	atomic { uncreated_gs > readies -> create_g(batch[0]); n = 1 }
	global_queue_push();
	atomic { end_operation(); goto end }
}
