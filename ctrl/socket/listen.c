/* Takes the control socket's path, unless something else has it. */
#include "ctrl/socket/control.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "ctrl/util/log.h"

#define SOCKET_TYPE (SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC)

/* Removes the socket of a gateway that has died. */
static bool clear_path(const struct sockaddr_un *address, char error[CONFIG_ERROR_MAX])
{
	const char *path = address->sun_path;
	struct stat status;

	if (lstat(path, &status))
		return true;
	if (!S_ISSOCK(status.st_mode))
		return fail(error, "%s: control_socket names a file that is not a socket", path);
	int probe = socket(AF_UNIX, SOCKET_TYPE, 0);
	int cause = connect(probe, address, sizeof(*address)) ? errno : 0;

	close(probe);
	if (!cause || cause == EAGAIN)
		return fail(error,
			    "%s: a gateway is already running here; stop it, or set another "
			    "control_socket",
			    path);
	errno = cause;
	return (cause == ECONNREFUSED && !unlink(path)) ||
	       fail(error, "%s: cannot take over the control socket: %m", path);
}

int control_listen(const char *path, char error[CONFIG_ERROR_MAX])
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};

	if (snprintf(address.sun_path, sizeof(address.sun_path), "%s", path) >=
	    (int)sizeof(address.sun_path)) {
		fail(error, "%s: the path is too long for a socket", path);
		return -1;
	}
	if (!clear_path(&address, error))
		return -1;
	int fd = socket(AF_UNIX, SOCKET_TYPE, 0);

	/* Linux gives the file the socket's mode. */
	if (fd >= 0 && !fchmod(fd, 0600) && !bind(fd, &address, sizeof(address)) &&
	    !listen(fd, SOMAXCONN))
		return fd;
	fail(error,
	     "%s: cannot make the control socket: %m; set control_socket to a path that this user "
	     "can write",
	     path);
	if (fd >= 0)
		close(fd);
	return -1;
}
