/* The wire format is in strongSwan's src/libcharon/plugins/vici/README.md. */
#include "ctrl/charon/vici.h"

#include <endian.h>
#include <event2/bufferevent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define COMMAND_REQUEST 0
#define MESSAGE_MAX (512 << 10) /* charon hangs up on a longer one */
#define FORMATTED_MAX 1024

enum element {
	SECTION_START = 1,
	SECTION_END,
	KEY_VALUE,
	LIST_START,
	LIST_ITEM,
	LIST_END,
};

struct pending {
	vici_callback *callback;
	void *context;
	STAILQ_ENTRY(pending) link;
};

struct vici {
	struct bufferevent *stream;
	STAILQ_HEAD(, pending) pending;
	uint64_t answer_count;
};

static void add_element(struct evbuffer *message, uint8_t type, const char *name)
{
	const uint8_t header[] = {type, name ? strlen(name) : 0};

	evbuffer_add(message, header, name ? 2 : 1);
	if (name)
		evbuffer_add(message, name, header[1]);
}

void vici_begin_section(struct evbuffer *message, const char *name)
{
	add_element(message, SECTION_START, name);
}

void vici_end_section(struct evbuffer *message)
{
	add_element(message, SECTION_END, NULL);
}

void vici_begin_list(struct evbuffer *message, const char *name)
{
	add_element(message, LIST_START, name);
}

void vici_end_list(struct evbuffer *message)
{
	add_element(message, LIST_END, NULL);
}

void vici_add_bytes(struct evbuffer *message, const char *name, const void *value, size_t length)
{
	uint16_t prefix = htobe16(length);

	add_element(message, name ? KEY_VALUE : LIST_ITEM, name);
	evbuffer_add(message, &prefix, sizeof(prefix));
	evbuffer_add(message, value, length);
}

void vici_add(struct evbuffer *message, const char *name, const char *format, ...)
{
	char text[FORMATTED_MAX];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	vici_add_bytes(message, name, text, strlen(text));
}

/* Reads the values that come before any section or list. */
static struct vici_answer parse(const uint8_t *at, const uint8_t *end)
{
	struct vici_answer answer = {};

	while (end - at >= 2 && at[0] == KEY_VALUE && end - at >= 4 + at[1]) {
		const uint8_t *value = at + 4 + at[1];
		int length = value[-2] << 8 | value[-1];
		char name[UINT8_MAX + 1] = "";

		if (length > end - value)
			break;
		memcpy(name, at + 2, at[1]);
		if (!strcmp(name, "errmsg") || !strcmp(name, "version"))
			snprintf(*name == 'e' ? answer.errmsg : answer.version, VICI_TEXT_MAX,
				 "%.*s", length, value);
		at = value + length;
	}
	return answer;
}

static void take_answers(struct bufferevent *stream, void *argument)
{
	struct evbuffer *input = bufferevent_get_input(stream);
	struct vici *vici = argument;
	uint32_t prefix;

	while (!STAILQ_EMPTY(&vici->pending) &&
	       evbuffer_copyout(input, &prefix, sizeof(prefix)) == sizeof(prefix)) {
		size_t length = sizeof(prefix) + be32toh(prefix);
		const uint8_t *packet = evbuffer_pullup(input, length);
		struct pending *first = STAILQ_FIRST(&vici->pending);

		if (!packet)
			return;
		struct vici_answer answer =
			parse(packet + sizeof(prefix) + (prefix != 0), packet + length);

		evbuffer_drain(input, length);
		vici->answer_count++;
		STAILQ_REMOVE_HEAD(&vici->pending, link);
		if (first->callback)
			first->callback(first->context, &answer);
		free(first);
	}
}

struct vici *vici_connect(struct event_base *events, const char *path)
{
	struct sockaddr_un address = {AF_UNIX};
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return NULL;
	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	if (connect(fd, (struct sockaddr *)&address, sizeof(address))) {
		close(fd);
		return NULL;
	}
	struct vici *vici = must(malloc(sizeof(*vici)));

	STAILQ_INIT(&vici->pending);
	vici->stream = must(bufferevent_socket_new(events, fd, BEV_OPT_CLOSE_ON_FREE));
	bufferevent_setcb(vici->stream, take_answers, NULL, NULL, vici);
	bufferevent_enable(vici->stream, EV_READ);
	return vici;
}

void vici_close(struct vici *vici)
{
	if (!vici)
		return;
	for (struct pending *each = STAILQ_FIRST(&vici->pending), *next; each; each = next) {
		next = STAILQ_NEXT(each, link);
		free(each);
	}
	bufferevent_free(vici->stream);
	free(vici);
}

bool vici_request(struct vici *vici, const char *command, struct evbuffer *message,
		  vici_callback *callback, void *context)
{
	struct evbuffer *output = bufferevent_get_output(vici->stream);
	size_t length = 2 + strlen(command) + evbuffer_get_length(message);

	if (length > MESSAGE_MAX) {
		evbuffer_free(message);
		return false;
	}
	uint32_t prefix = htobe32(length);
	struct pending *pending = must(malloc(sizeof(*pending)));

	*pending = (struct pending){callback, context};
	STAILQ_INSERT_TAIL(&vici->pending, pending, link);
	evbuffer_add(output, &prefix, sizeof(prefix));
	add_element(output, COMMAND_REQUEST, command);
	evbuffer_add_buffer(output, message);
	evbuffer_free(message);
	return true;
}

uint64_t vici_answer_count(const struct vici *vici)
{
	return vici->answer_count;
}

void vici_forget(struct vici *vici, const void *context)
{
	struct pending *each;

	STAILQ_FOREACH(each, &vici->pending, link)
		if (each->context == context)
			each->callback = NULL;
}
