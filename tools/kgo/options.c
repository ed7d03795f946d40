// SPDX-License-Identifier: MIT
/* Parsing arguments. */

#include "libuser/base/duration.h"
#include "options.h"
#include "text.h"

#define SPACES " \t"
#define MAX_DURATION (10000 * DAY)

int64_t parse_duration(const char *argument_name, const char *text)
{
	int64_t duration = duration_parse(text);

	if (duration < 0)
		errx(EXIT_USAGE, "%s: '%s' is not a duration such as 500ms, 90s or 1.5min",
		     argument_name, escape_text(text));
	if (duration > MAX_DURATION)
		errx(EXIT_USAGE, "%s: '%s' is too long", argument_name, escape_text(text));
	return duration;
}

int64_t parse_positive_duration(const char *argument_name, const char *text)
{
	int64_t duration = parse_duration(argument_name, text);

	if (!duration)
		errx(EXIT_USAGE, "%s must be longer than 0", argument_name);
	return duration;
}

int64_t parse_number(const char *argument_name, const char *text, int64_t max_value)
{
	char *end;
	uint64_t value = strtoull(text, &end, 10);

	if (end[strspn(end, SPACES)] || value < 1 || value > (uint64_t)max_value)
		errx(EXIT_USAGE, "%s: '%s' is not a number from 1 to %jd", argument_name,
		     escape_text(text), max_value);
	return value;
}

error_t parse_common_option(int key, const char *arg, struct argp_state *state,
			    struct common_options *options)
{
	const char *usage = state->root_argp->children[0].argp->args_doc;

	switch (key) {
	case 'j':
		options->json = true;
		text_use_utf8();
		return 0;
	case ARGP_KEY_ARG:
		if (!usage || options->pid)
			argp_error(state, "unexpected argument '%s'", escape_text(arg));
		options->pid = parse_positive_int("PID", arg);
		return 0;
	case ARGP_KEY_NO_ARGS:
		if (usage && *usage != '[')
			argp_error(state, "which process? 'kgo ps' lists their ids");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static error_t parse_help(int key, char *, struct argp_state *state)
{
	if (key == 'h')
		argp_state_help(state, stdout, ARGP_HELP_STD_HELP);
	if (key == ARGP_KEY_INIT)
		state->child_inputs[0] = state->input;
	return ARGP_ERR_UNKNOWN;
}

void parse_options(const struct argp *argp, int argc, char **argv, void *input)
{
	const struct argp_option help[] = {
		{ .name = "help", .key = 'h', .doc = "Print this help", .group = -1 },
		{},
	};
	const struct argp_child children[] = { { .argp = argp }, {} };
	const struct argp root = { .options = help, .parser = parse_help, .children = children };

	/* In order, so that kgo run leaves the options after PROGRAM to it. */
	argp_parse(&root, argc, argv, ARGP_NO_HELP | ARGP_IN_ORDER, nullptr, input);
}
