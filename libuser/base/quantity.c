// SPDX-License-Identifier: MIT
/* The parser of counts such as "10,000" or "20k", and of sizes such as "512kb" or "1.5 MiB". */

#include "base/quantity.h"
#include "base/duration.h"

static const char digits[] = "0123456789";

struct unit {
	const char *names; /* separated by spaces; a leading space allows a number without a unit */
	double factor;
};

/* Returns whether @text starts with a thousands separator and exactly three digits. */
static bool is_digit_group(const char *text)
{
	return *text && strchr(",_' ", *text) && strspn(text + 1, digits) == 3;
}

/*
 * Converts @text, a number followed by one of @units, to an integer. Returns INT64_MAX on overflow,
 * and -1 on a syntax error. A fraction needs a factor above 1, since "10.000" may mean 10,000.
 */
static int64_t quantity_parse(const char *text, const struct unit *units)
{
	double number = 0, scale = 1;
	size_t length;
	int digit_count = 0;

	text += strspn(text, DURATION_SPACES);
	for (text += *text == '+'; isdigit((unsigned char)*text); digit_count++) {
		number = 10 * number + (*text++ - '0');
		text += is_digit_group(text);
	}
	for (text += *text == '.'; isdigit((unsigned char)*text); digit_count++, scale *= 10)
		number = 10 * number + (*text++ - '0');
	text += strspn(text, DURATION_SPACES);
	length = strcspn(text, DURATION_SPACES);
	if (!digit_count || text[length + strspn(text + length, DURATION_SPACES)])
		return -1;
	for (; units->names; units++) {
		if (duration_unit_matches(text, length, units->names) &&
		    (scale == 1 || units->factor > 1)) {
			number = number * units->factor / scale;
			return number < 9e18 ? (int64_t)number : INT64_MAX;
		}
	}
	return -1;
}

int64_t quantity_parse_count(const char *text)
{
	static const struct unit units[] = { { " ", 1 }, { "k", 1000 }, {} };

	return quantity_parse(text, units);
}

/* Returns bytes. As with ulimit and most memory limits, each unit is a power of 1024. */
int64_t quantity_parse_size(const char *text)
{
	static const struct unit units[] = {
		{ " b byte bytes", 1 },
		{ "k kb ki kib", 1 << 10 },
		{ "m mb mi mib", 1 << 20 },
		{ "g gb gi gib", 1 << 30 },
		{},
	};

	return quantity_parse(text, units);
}
