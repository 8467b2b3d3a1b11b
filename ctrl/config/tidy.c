/*
 * Undoes what word processors, web pages and editors do to pasted YAML, where only one meaning is
 * possible. Quoted text and comments are left alone, and every line keeps its number.
 */
#include "ctrl/config/reader.h"

#define NO_BREAK_SPACE "\u00a0"
#define NARROW_NO_BREAK_SPACE "\u202f"
#define ZERO_WIDTH_SPACE "\u200b"
#define MARKDOWN_FENCE "```"
#define BYTE_ORDER_MARK "\ufeff"

static const struct quotes {
	const char *open, *close;
	char plain;
} quote_pairs[] = {
	{"\"", "\"", '"'},	    {"'", "'", '\''},	       {"\u201c", "\u201d", '"'},
	{"\u2018", "\u2019", '\''}, {"\u201e", "\u201c", '"'},
};

struct line {
	const char *next, *end; /* of the input */
	char *out;
};

static bool take(struct line *line, const char *text)
{
	size_t length = strlen(text);

	if (strncmp(line->next, text, length) != 0)
		return false;
	line->next += length;
	return true;
}

static bool take_blank(struct line *line)
{
	return take(line, " ") || take(line, "\t") || take(line, NO_BREAK_SPACE) ||
	       take(line, NARROW_NO_BREAK_SPACE);
}

/* Whether nothing but blanks lies before the end of the line or one of these characters. */
static bool blank_until(struct line line, const char *stops)
{
	while (take_blank(&line))
		;
	return line.next == line.end || strchr(stops, *line.next);
}

static void copy(struct line *line, size_t length)
{
	line->out = mempcpy(line->out, line->next, length);
	line->next += length;
}

static bool copy_quoted(struct line *line)
{
	const struct quotes *quotes = quote_pairs;

	while (!take(line, quotes->open))
		if (++quotes == quote_pairs + COUNT_OF(quote_pairs))
			return false;
	*line->out++ = quotes->plain;
	while (line->next < line->end) {
		if (quotes->open[0] == '\'' && take(line, "''")) {
			line->out = mempcpy(line->out, "''", 2);
		} else if (take(line, quotes->close)) {
			*line->out++ = quotes->plain;
			break;
		} else {
			bool escape = quotes->plain == '"' && *line->next == '\\';

			copy(line, escape && line->next + 1 < line->end ? 2 : 1);
		}
	}
	return true;
}

/* YAML 1.2 allows [::/0] and [2001:db8::], but libyaml takes their colons for a mapping's. */
static bool quote_ipv6(struct line *line)
{
	size_t length = strspn(line->next, "0123456789abcdefABCDEF:./");

	if (length < 2 || !blank_until((struct line){line->next + length, line->end}, ",]}"))
		return false;
	if (memcmp(line->next, "::", 2) != 0 && memcmp(line->next + length - 2, "::", 2) != 0)
		return false;
	*line->out++ = '"';
	copy(line, length);
	*line->out++ = '"';
	return true;
}

/* Blanks around a value become spaces. Those inside one, and indenting tabs, are kept. */
static bool tidy_blanks(struct line *line, bool before_value, bool indents)
{
	struct line rest = *line;
	size_t count = 0;

	while (take_blank(&rest))
		count++;
	size_t length = rest.next - line->next;
	/* How deep a tab indents is anyone's guess, so that stays an error. */
	bool ambiguous = indents && memchr(line->next, '\t', length);

	if (blank_until(rest, "#,]}") || (before_value && !ambiguous)) {
		line->out = (char *)memset(line->out, ' ', count) + count;
		line->next = rest.next;
	} else {
		copy(line, length);
	}
	return count;
}

static void tidy_line(struct line *line, unsigned *brackets)
{
	bool before_value = true;

	for (bool first = true;; first = false) {
		while (take(line, ZERO_WIDTH_SPACE) || take(line, BYTE_ORDER_MARK))
			;
		bool after_blank = tidy_blanks(line, before_value, first && !*brackets) || first;

		while (take(line, ZERO_WIDTH_SPACE))
			;
		if (line->next == line->end || (*line->next == '#' && after_blank))
			break;
		if (before_value && (copy_quoted(line) || (*brackets && quote_ipv6(line)))) {
			before_value = false;
			continue;
		}
		char c = *line->next;
		bool opens = before_value && (c == '[' || c == '{');

		copy(line, 1);
		struct line rest = *line;

		*brackets += opens - (*brackets && (c == ']' || c == '}'));
		before_value = opens || (c == ',' && *brackets) ||
			       ((c == ':' || (c == '-' && before_value)) && take_blank(&rest));
	}
	copy(line, line->end - line->next);
}

const char *tidy_text(struct reader *reader, const char *text)
{
	char *tidy = reader_scratch(reader, strlen(text) + 1, 2);
	struct line line = {text, text, tidy};
	unsigned brackets = 0;

	while (*line.next) {
		line.end = line.next + strcspn(line.next, "\r\n");
		if (take(&line, MARKDOWN_FENCE))
			line.next = line.end;
		tidy_line(&line, &brackets);
		copy(&line, *line.next != '\0');
	}
	return tidy;
}
