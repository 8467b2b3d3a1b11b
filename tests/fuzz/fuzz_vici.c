/*
 * What charon writes to the vici socket, in pieces of any size. Each whole packet answers one
 * request, in order, and what is taken from it is text that it holds.
 */
#include <endian.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "ctrl/charon/vici.h"
#include "tests/fuzz/fuzz.h"

#define REQUESTS 8

static struct event_base *events;
static struct sockaddr_un address = {AF_UNIX};
static int listener;
static struct input unanswered;

int LLVMFuzzerInitialize(__attribute__((unused)) int *count,
			 __attribute__((unused)) char ***arguments)
{
	char *path = scratch_path("vici");

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	free(path);
	events = event_base_new();
	listener = socket(AF_UNIX, SOCK_STREAM, 0);
	CHECK(!bind(listener, (struct sockaddr *)&address, sizeof(address)) &&
	      !listen(listener, 1));
	return 0;
}

/* With its prefix. 0 unless all of it is there. */
static size_t next_packet_length(void)
{
	uint32_t prefix;

	if (unanswered.length < sizeof(prefix))
		return 0;
	memcpy(&prefix, unanswered.data, sizeof(prefix));
	size_t length = sizeof(prefix) + be32toh(prefix);

	return length <= unanswered.length ? length : 0;
}

static void check_answer(void *waiting, const struct vici_answer *answer)
{
	size_t length = next_packet_length();

	CHECK(length && (*(unsigned *)waiting)--);
	CHECK(memmem(unanswered.data, length, answer->errmsg, strlen(answer->errmsg)));
	CHECK(memmem(unanswered.data, length, answer->version, strlen(answer->version)));
	unanswered = (struct input){unanswered.data + length, unanswered.length - length};
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
	struct input input = {data, length};
	size_t piece = take_byte(&input) + 1;
	struct vici *vici = vici_connect(events, address.sun_path);
	int charon = accept(listener, NULL, NULL);
	unsigned waiting = REQUESTS;

	CHECK(vici && charon >= 0);
	unanswered = input;
	for (unsigned i = 0; i < REQUESTS; i++)
		vici_request(vici, "version", evbuffer_new(), check_answer, &waiting);
	for (size_t sent = 0; sent < input.length; sent += piece) {
		size_t left = input.length - sent;

		CHECK(write(charon, input.data + sent, left < piece ? left : piece) > 0);
		event_base_loop(events, EVLOOP_NONBLOCK);
	}
	CHECK(!waiting || !next_packet_length());
	vici_close(vici);
	close(charon);
	event_base_loop(events, EVLOOP_NONBLOCK); /* libevent frees from its loop */
	return 0;
}
