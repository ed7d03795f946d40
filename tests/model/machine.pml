/* SPDX-License-Identifier: MIT */
/*
 * An M of sched.pml: its control flow through the library and the ioctls.
 *
 * A jump to a label inside an atomic block continues the step. A label in front of one starts the
 * next. A block that is only entered by jumps opens with "skip", since spin rejects a label there.
 */

#define me (_pid - 1) /* the unlocker has _pid 0 */

/* The library accesses state that only the P's owner may access. */
#define use_p() check(two_owners, m_p[me] == p_id)

active [MS] proctype machine() provided (!contains(interrupted, me))
{
	byte p_id, batch, i;
	byte n; /* dequeued Gs, the hints that were read, or whether a signal is pending */
	bit yielding, has_g;

end_unstarted: /* Ms are symmetric, so they start in order, and the initial ones sequentially. */
	atomic {
		started_ms == me &&
		(started || me < MS - LATE_MS && scheduled_out == (BIT(me) - 1 & ~1));
		started_ms++;
		if
		:: me == 0 -> p_assign(0, me); add(tick_enabled, me)
		:: else -> add(preempt_disabled, me); goto find_work
		fi
	}
	atomic { scheduled_out == BIT(MS - LATE_MS) - 2 -> started = true; goto sched_exit }

	/* The library: core/critical_section.h and sched/. */

	atomic { skip;
sched_exit:		del(preempt_disabled, me); add(in_task, me)
	}
end_task: /* sched_enter(), for any call or from the handler of the signal. */
#ifdef CHECK_BEFORE_PREEMPT_DISABLE
	atomic { del(in_task, me); n = shared_p[me] == p_id }
	atomic { add(preempt_disabled, me); if :: n -> n = 0; goto entered :: else fi }
#endif
reacquire_p:
	atomic {
		del(in_task, me); add(preempt_disabled, me);
		if
		:: shared_p[me] < PS -> p_id = shared_p[me]
		:: else -> p_id = 0; goto acquire
		fi;
entered:
		if
		:: contains(signalled, me) -> del(signalled, me); goto sched_exit
		:: else
		fi;
		use_p();
		if
		:: readies -> /* g_make_runnable() */
			readies--; live_gs++;
			if
			:: !contains(run_next, p_id) -> add(run_next, p_id); goto wake_idle_p
			:: contains(run_next, p_id)
			:: event_allowed(SLOW_PATH) -> /* global_queue_push(), in another class */
				events--;
#ifdef GLOBAL_PUSH_WITHOUT_WAKE
				global++; goto sched_exit
#else
				n = 1; goto push_global
#endif
			fi
		:: live_gs--; gs_on_ms--; goto pick /* task_main(), park_task() */
		:: event_allowed(YIELD) -> /* kgo_yield() */
			events--; gs_on_ms--; yielding = true;
			if
			:: global -> n = 1; goto push_global
			:: else
			fi
		:: event_allowed(YIELD) -> events--; goto yield /* likewise, if locked */
		fi
	}
	atomic { /* run_queue_push_tail() */
		use_p();
		if
		:: run_queue[p_id]++; if :: yielding -> goto pick :: else -> goto wake_idle_p fi
		:: event_allowed(SLOW_PATH) && run_queue[p_id] -> /* run_queue_overflow() */
			events--; run_queue[p_id]--; n = 2
		fi
	}
push_global:
	atomic {
		global = global + n; n = 0;
		if :: yielding :: else -> goto wake_idle_p fi
	}
pick:	atomic {
		use_p();
		if
		:: contains(run_next, p_id) -> del(run_next, p_id)
		:: !contains(run_next, p_id) && run_queue[p_id] -> run_queue[p_id]--
		:: !contains(run_next, p_id) && !run_queue[p_id] && global ->
			n = global - 1; global = 0
		:: !p_has_work(p_id) -> yielding = false; goto find_work
		:: event_allowed(SLOW_PATH) -> /* pick_next_g_slow() */
			events--;
			if
			:: p_has_work(p_id) -> yielding = false; goto find_work
			:: global -> global--
			:: contains(run_next, p_id) && run_queue[p_id] -> /* demote_run_next() */
				del(run_next, p_id); n = 1; goto demote
			:: run_queue[p_id] -> run_queue[p_id]--
			:: run_queue[(p_id + 1) % PS] -> run_queue[(p_id + 1) % PS]--
			:: contains(run_next, (p_id + 1) % PS) -> del(run_next, (p_id + 1) % PS)
			:: !p_has_work(p_id) -> yielding = false; goto find_work
			fi
		fi;
		gs_on_ms++;
		if
		:: n
		:: !n && yielding -> yielding = false; goto wake_idle_p
		:: else -> goto sched_exit
		fi
	}
	atomic { /* pick_from_global_queue() */
		use_p(); run_queue[p_id] = run_queue[p_id] + n; n = 0; yielding = false;
#ifdef REFILL_WITHOUT_WAKE
		goto sched_exit
#endif
	}
	atomic { goto wake_idle_p }
demote:	atomic { global = global + n; n = 0 }
	atomic { if :: hints & HINT_WAKE :: else -> goto pick fi }
	atomic { wake_for_work() }
	wake_queue_flush(unlocked, pick);
wake_idle_p:
	atomic {
#ifndef NO_WAKE_IDLE_P
		n = hints;
#endif
		if :: !n -> goto sched_exit :: else fi
	}
	atomic {
		if
		:: is_stealable(p_id) || global || n & HINT_STEAL_TIMER && p_has_work(p_id) -> n = 0
		:: else -> n = 0; goto sched_exit
		fi
	}
	atomic { wake_for_work() }
	wake_queue_flush(unlocked, sched_exit);

	/* The module: park.c. has_g distinguishes KGO_IOC_ACQUIRE from KGO_IOC_FIND_WORK. */

yield:	atomic { /* kgo_m_yield_p() */
		sched_lock(); p_release(me); dispatch_p(); p_id = 0; balance_unlock()
	}
acquire:
	atomic { /* kgo_m_acquire_p() */
		sched_lock(); has_g = true;
		if
		:: m_p[me] != NO_P -> preempt_check_m(me, false)
		:: else
		fi;
		if
		:: m_p[me] != NO_P -> goto done
#ifndef NO_ACQUIRE_FREE_P
		:: m_p[me] == NO_P && free_ps -> m_try_acquire_p(me); goto done
#endif
		:: else -> /* kgo_m_enqueue() */
			del(tick_enabled, me); add(waiting_ms, me); goto park
		fi
	}

find_work:
	atomic { /* kgo_m_find_work() */
		sched_lock(); del(tick_enabled, me); p_id = 0;
		if /* kgo_steal_update_threshold() */
		:: event_allowed(THRESHOLD) && held_ps -> events--; steal_threshold = held_ps
		:: true
		fi;
		if
		:: m_p[me] == NO_P -> add(idle_ms, me); goto park
		:: m_p[me] != NO_P && waiting_ms -> /* kgo_dispatch_try_keep_p() */
			p_release(me); add(idle_ms, me); dispatch_to_waiting_m(released_p);
			goto park
		:: m_p[me] != NO_P && (!waiting_ms || p_has_work(m_p[me])) -> add(searching_ms, me)
		fi;
search:		/* kgo_search_for_work() */
		if
		:: p_has_work(m_p[me]) -> goto done
		:: !p_has_work(m_p[me]) && held_ps == BIT(m_p[me]) && !starved_ps -> goto release_p
		:: else -> balance_unlock()
		fi
	}
	wake_queue_flush(unlocked, steal);
steal:	atomic { /* kgo_steal_work() and kgo_spin_for_work(), which may miss a queued G. */
		choose(PS, i, (BIT(PS) - 1 - BIT(m_p[me])));
		if
		:: global -> n = global; global = 0
		:: is_stealable(i) ->
			n = run_queue[i] - run_queue[i] / 2; run_queue[i] = run_queue[i] / 2
#ifndef RUN_NEXT_NOT_STOLEN
		:: contains(run_next, i) -> del(run_next, i); n = 1
		:: contains(run_next, i)
#endif
		:: global || is_stealable(i)
		:: else -> i = 0; goto missed
		fi;
		i = 0
	}
progress_steal: /* Thieves can miss a G, or take it from each other, any number of times. */
	atomic {
		if
		:: n -> run_queue[m_p[me]] = run_queue[m_p[me]] + n; n = 0; goto found
		:: !n && lock_owner == NO_OWNER -> lock_owner = _pid; goto release_p
		fi
	}
missed:
	atomic {
		sched_lock();
release_p:	p_release(me); add(idle_ms, me); dispatch_p();
		if :: m_p[me] != NO_P -> goto done :: else fi;
park:		balance_unlock() /* kgo_park_m() */
	}
#if defined(CHECK_BEFORE_PREPARE)
	atomic { unlocked; n = m_p[me] == NO_P }
	atomic { add(sleeping, me); if :: n -> n = 0 :: else -> goto awake fi }
#elif defined(EXACT_SLEEP)
	atomic { unlocked; add(sleeping, me) }
	atomic { if :: m_p[me] == NO_P :: else -> goto awake fi }
#endif
	atomic { /* schedule_timeout() */
#ifndef EXACT_SLEEP
		unlocked;
		if :: m_p[me] == NO_P -> add(sleeping, me) :: else fi;
#endif
		if
		:: contains(sleeping, me) -> sched_out(); add(scheduled_out, me)
		:: else -> goto awake
		fi
	}
end_asleep:
	atomic {
		if
		:: !contains(sleeping, me)
		:: contains(sleeping, me) && event_allowed(SIGNAL) -> events--; n = true
		fi;
awake:		del(scheduled_out, me); del(sleeping, me);
#ifndef EXACT_SLEEP
		wake_queue_flush(true, relock)
#endif
	}
#ifdef EXACT_SLEEP
	wake_queue_flush(true, relock);
#endif
relock:	atomic {
		sched_lock();
		if
		:: m_p[me] == NO_P && !n -> goto park
		:: m_p[me] == NO_P && n -> del(idle_ms, me); del(waiting_ms, me); n = 0; goto done
		:: m_p[me] != NO_P && has_g -> n = 0; goto done
		:: m_p[me] != NO_P && !has_g -> n = 0; goto search
		fi
	}

found:	atomic {
		sched_lock();
done:		del(searching_ms, me);
		if /* kgo_tick_start() */
		:: has_g -> add(tick_enabled, me)
		:: !has_g && m_p[me] != NO_P ->
			add(tick_enabled, me); p_id = m_p[me]; shared_p[me] = p_id
		:: else
		fi;
		balance_unlock()
	}
	wake_queue_flush(unlocked, returned);
	atomic { skip;
returned:	if /* reacquire_p(), worker_run_loop() */
		:: has_g -> has_g = false; goto reacquire_p
		:: !has_g && contains(tick_enabled, me) -> goto pick
		:: else -> goto find_work
		fi
	}
}
