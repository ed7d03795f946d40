// SPDX-License-Identifier: MIT
/* Validation of struct kgo_config and the environment variables, and their defaults. */

#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "base/config.h"
#include "base/address_space.h"
#include "base/cgroup.h"
#include "base/compiler.h"
#include "base/duration.h"
#include "base/error.h"
#include "base/quantity.h"
#include "base/syscall.h"

constexpr size_t DEFAULT_STACK_SIZE = 8 << 20;
/* The default where address space is scarce. */
constexpr size_t SMALL_STACK_SIZE = 256 << 10;
constexpr kgo_time DEFAULT_SLICE = 10 * KGO_MS;
constexpr kgo_time MIN_SUMMARY_PERIOD = 10 * KGO_MS;
/* The maximum of Linux's CONFIG_NR_CPUS. */
constexpr int MAX_CPUS = 8192;

/* An environment variable that sets the default of a field of struct kgo_config. */
struct variable {
	const char *name;
	int64_t (*parse)(const char *text);
	int min, max;
	const char *error_message;
};

static const struct variable procs_variable = {
	.name = "KGO_PROCS",
	.parse = quantity_parse_count,
	.min = 1,
	.max = KGO_MAX_PROCS,
	.error_message = "KGO_PROCS must be an integer from 1 to 1024",
};

static const struct variable max_threads_variable = {
	.name = "KGO_MAX_THREADS",
	.parse = quantity_parse_count,
	.min = 1,
	.max = MAX_THREADS,
	.error_message =
		"KGO_MAX_THREADS must be an integer from 1 to 100,000, such as 500, 10,000 or 20k",
};

static const struct variable stack_size_variable = {
	.name = "KGO_STACK_SIZE",
	.parse = quantity_parse_size,
	.min = 1 << MIN_STACK_SHIFT,
	.max = MAX_STACK_SIZE,
	.error_message =
		"KGO_STACK_SIZE must be from 16 KiB to 1 GiB, such as 512k or 8 MiB; a number without a unit is in bytes",
};

/* Returns the value of @variable, 0 if it is unset or blank, or -EINVAL. */
static int variable_get_value(const struct variable *variable)
{
	const char *text = secure_getenv(variable->name) ?: "";
	int64_t value;

	if (!text[strspn(text, DURATION_SPACES)])
		return 0;
	value = variable->parse(text);
	if (value < variable->min || value > variable->max)
		return set_last_error(-EINVAL, variable->error_message);
	return value;
}

/*
 * Returns the number of CPUs in the caller's affinity mask, capped by the cgroup's quota, or a
 * negative errno.
 */
int config_get_default_procs(void)
{
	cpu_set_t cpus[MAX_CPUS / CPU_SETSIZE];
	int err = call_libc(sched_getaffinity(0, sizeof(cpus), cpus));
	unsigned int cpu_quota;
	int max_procs;

	if (err)
		return set_last_error(
			err,
			"kgo_start: sched_getaffinity() failed: set KGO_PROCS or kgo_config.procs");
	cpu_quota = cgroup_get_cpu_limit();
	max_procs = min(cpu_quota, KGO_MAX_PROCS);
	return min(CPU_COUNT_S(sizeof(cpus), cpus), max_procs);
}

/*
 * Sets *@config to @requested, which may be NULL, with defaults for its zero fields. @max_threads
 * stays 0 unless KGO_MAX_THREADS is set. Sets *@procs_is_default to whether neither @requested nor
 * KGO_PROCS sets the number of Ps. Returns 0 or a negative errno. In both cases,
 * cgroup_close_quotas() must follow.
 */
int config_resolve(struct kgo_config *config, const struct kgo_config *requested,
		   bool *procs_is_default)
{
	int procs, max_threads, stack_size;

	*config = requested ? *requested : (struct kgo_config){};
	config->slice = config->slice ?: DEFAULT_SLICE;

	if (config->procs > KGO_MAX_PROCS)
		return set_last_error(-EINVAL, "kgo_config.procs must be at most 1024");
	if (config->max_threads > MAX_THREADS)
		return set_last_error(-EINVAL, "kgo_config.max_threads must be at most 100,000");
	if (config->stack_size > MAX_STACK_SIZE)
		return set_last_error(-EINVAL, "kgo_config.stack_size must be at most 1 GiB");
	if (config->slice < KGO_MIN_SLICE_NS || config->slice > KGO_MAX_SLICE_NS)
		return set_last_error(
			-EINVAL, "kgo_config.slice must be from 100 us to 10 s, in nanoseconds");

	max_threads = (int)config->max_threads ?: variable_get_value(&max_threads_variable);
	if (max_threads < 0)
		return max_threads;
	config->max_threads = max_threads;

	stack_size = (int)config->stack_size ?: variable_get_value(&stack_size_variable);
	if (stack_size < 0)
		return stack_size;
	if (!stack_size)
		stack_size = address_space_is_scarce() ? SMALL_STACK_SIZE : DEFAULT_STACK_SIZE;
	config->stack_size = max(stack_size, 1 << MIN_STACK_SHIFT);

	procs = (int)config->procs ?: variable_get_value(&procs_variable);
	*procs_is_default = !procs;
	if (*procs_is_default)
		cgroup_open_quotas();
	procs = procs ?: config_get_default_procs();
	config->procs = procs;
	return min(procs, 0);
}

/*
 * Sets *@period to the value of KGO_STATS, or to 0 if it is unset or blank. Returns 0 or -EINVAL.
 */
int config_get_summary_period(kgo_time *period)
{
	const char *text = secure_getenv("KGO_STATS") ?: "";

	*period = text[strspn(text, DURATION_SPACES)] ? duration_parse(text) : 0;
	if (*period && (*period < MIN_SUMMARY_PERIOD || *period == INT64_MAX))
		return set_last_error(
			-EINVAL,
			"KGO_STATS must be 0, or a period of at least 10 ms, such as 500ms or 2s");
	return 0;
}
