/* What one client writes to the control socket. Each answer is a line of JSON, without a key. */
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "ctrl/socket/control.h"
#include "tests/fuzz/rig.h"

/* "up" and "rekey" wait for a peer, so a client hangs up after this many silent turns. */
#define QUIET_TURNS 8

static struct rig rig;
static struct sockaddr_un address = {AF_UNIX};
static char answers[1 << 22];

int LLVMFuzzerInitialize(int *count __rte_unused, char ***arguments __rte_unused)
{
	static struct control *control;
	char error[CONFIG_ERROR_MAX];

	rig_create(&rig, (struct rig_plan){.live = true, .addressed = true, .qos = true});
	snprintf(address.sun_path, sizeof(address.sun_path), "%s",
		 rig.gateway->config->control_socket);
	control = control_open(address.sun_path, error);
	CHECK(control);
	control_serve(control, rig.gateway);
	return 0;
}

/* The request is also a frame on the LAN, so that a trace has something to tell. */
static struct input converse(struct input request)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
	size_t length = 0;

	CHECK(!connect(fd, &address, sizeof(address)));
	CHECK(write(fd, request.data, request.length) == (ssize_t)request.length);
	shutdown(fd, SHUT_WR);
	for (unsigned quiet = 0; quiet < QUIET_TURNS + request.length / 1024; quiet++) {
		rig_receive(&rig, PORT_LAN, request, true);
		rig_step(&rig);
		rig_finish_reloads(&rig);
		ssize_t got = read(fd, answers + length, sizeof(answers) - length);

		if (!got)
			break;
		if (got > 0) {
			length += got;
			quiet = 0;
		}
	}
	close(fd);
	return (struct input){(const uint8_t *)answers, length};
}

static bool holds(struct input text, const char *word)
{
	return memmem(text.data, text.length, word, strlen(word));
}

static void check_answers(struct input text)
{
	for (const uint8_t *end; (end = memchr(text.data, '\n', text.length));) {
		size_t length = end + 1 - text.data;
		json_t *answer = json_loadb((const char *)text.data, length, 0, NULL);

		CHECK(json_is_string(json_object_get(answer, "error")) ||
		      json_is_integer(json_object_get(answer, "version")));
		json_decref(answer);
		text = (struct input){end + 1, text.length - length};
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
	static const uint8_t probe[] = "{\"command\": \"ports\", \"limit\": 0}\n";
	struct input request = {data, length}, text = converse(request);

	check_answers(text);
	CHECK(!holds(text, RIG_KEY) || holds(request, RIG_KEY));
	CHECK(!holds(text, RIG_PSK) || holds(request, RIG_PSK));
	/* Whatever that client did, the next one is served. */
	CHECK(holds(converse((struct input){probe, sizeof(probe) - 1}), "\"total\":2"));
	rig_drain(&rig);
	return 0;
}
