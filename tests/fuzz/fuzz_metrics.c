/* What one client writes to the metrics port. It gets a whole answer or, for nothing, none. */
#include <netinet/in.h>
#include <unistd.h>

#include "tests/fuzz/rig.h"

#define TURNS_MAX 100000

static struct rig rig;
static struct sockaddr_in address = {AF_INET};
static char answer[1 << 20];

/* The port stays bound, so that Linux gives it to nobody else. */
int LLVMFuzzerInitialize(int *count __rte_unused, char ***arguments __rte_unused)
{
	int holder = socket(AF_INET, SOCK_STREAM, 0);
	socklen_t size = sizeof(address);

	address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	CHECK(!evutil_make_listen_socket_reuseable(holder) && !bind(holder, &address, size) &&
	      !getsockname(holder, &address, &size));
	rig_create(&rig, (struct rig_plan){.live = true,
					   .qos = true,
					   .metrics_port = ntohs(address.sin_port)});
	return 0;
}

static size_t converse(struct input request)
{
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	size_t length = 0;

	/* A long run would leave every port in TIME_WAIT. */
	setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
	CHECK(!connect(fd, &address, sizeof(address)));
	CHECK(write(fd, request.data, request.length) == (ssize_t)request.length);
	shutdown(fd, SHUT_WR);
	for (unsigned turns = 0;; turns++) {
		CHECK(turns < TURNS_MAX);
		rig_step(&rig);
		ssize_t got = recv(fd, answer + length, sizeof(answer) - 1 - length, MSG_DONTWAIT);

		if (got > 0)
			length += got;
		else if (!got || errno != EAGAIN)
			break;
	}
	close(fd);
	answer[length] = '\0';
	return length;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
	size_t answered = converse((struct input){data, length});
	bool has_page = strstr(answer, "esplane_tunnel_rekey_seconds");

	CHECK(!answered == !length);
	CHECK(!answered ||
	      !strncmp(answer, has_page ? "HTTP/1.1 200" : "HTTP/1.1 4", has_page ? 12 : 10));
	CHECK(!strstr(answer, "chunked") || !strcmp(answer + answered - 7, "\r\n0\r\n\r\n"));
	CHECK(!strstr(answer, RIG_KEY) && !strstr(answer, RIG_PSK));
	return 0;
}
