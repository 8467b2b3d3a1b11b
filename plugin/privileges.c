/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Once its sockets are open charon needs no capability, since esplaned has the SAs and the routes.
 * Its own way to drop them keeps CAP_NET_ADMIN, and fails where there is no right to change user.
 */
#include "plugin/plugin.h"

#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define OWN_USER "esplane-ike" /* the Debian package makes it */
#define NOBODY 65534

void guard_process(void)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_SET_DUMPABLE, 0); /* a core dump would hold the keys */
}

/* esplaned has the same capabilities, and without CAP_KILL it could not end another user's charon.
 */
static void change_user(capabilities_t *capabilities)
{
	const struct passwd *own = getpwnam(OWN_USER);
	uid_t user = own ? own->pw_uid : NOBODY;
	gid_t group = own ? own->pw_gid : NOBODY;

	if (capabilities->check(capabilities, CAP_KILL) && !setgroups(0, NULL) && !setgid(group) &&
	    !setuid(user))
		return;
	if (!geteuid())
		fputs("IKE: charon has no capabilities, but stays root: to change user, esplaned "
		      "needs CAP_SETUID, CAP_SETGID and CAP_KILL\n",
		      stderr);
}

/* charon calls it before it starts any thread, each of which would have capabilities of its own. */
static bool drop(capabilities_t *capabilities)
{
	struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {};

	for (int each = 0; !prctl(PR_CAPBSET_DROP, each);)
		each++;
	change_user(capabilities);
	guard_process(); /* which a change of user undoes */
	return !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) && !syscall(SYS_capset, &header, none);
}

void arrange_privileges(void)
{
	lib->caps->drop = drop;
}
