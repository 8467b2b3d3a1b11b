#include "dataplane/ports/eal_errors.h"

#include <errno.h>
#include <fnmatch.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rte_common.h>
#include <rte_log.h>

#define QUOTED_MAX 200

static const struct cause {
	const char *pattern; /* in DPDK 22.11 to 24.11 */
	const char *words;
	bool fatal;
} causes[] = {
	{"*VFIO group is not viable*",
	 "another device of its IOMMU group has a Linux driver: `esplane doctor` names it"},
	{"*/dev/vfio/*busy*", "another process has the device: `fuser /dev/vfio/*` names it"},
	{"*Cannot open*/dev/vfio/*", "VFIO's files cannot be opened: run as root"},
	{"*IOMMU type*", "the IOMMU cannot isolate the device: `dmesg | grep -i vfio` says why"},
	{"*DMA remapping*",
	 "the buffers cannot be locked in memory for the device: run `ulimit -l unlimited`"},
	{"*IOVA as 'PA'*",
	 "without an IOMMU the driver needs physical addresses: run as root, with "
	 "CAP_SYS_ADMIN"},
	{"*hugepage information*", "no hugepages are free: `esplane doctor` says how many to add"},
	{"*Cannot init memory*", "there is too little memory: free some, or raise `ulimit -v`"},
	{"*Cannot init plugins*", "one of DPDK's drivers does not load: reinstall its package"},
	{"*unsupported cpu type*", "the CPU lacks SSE4.2: give a guest the host's CPU model"},
	{"*Too many open files*", "too many files are open: raise `ulimit -n`"},
	{"*load the DDP package*", "the card needs the firmware file intel/ice/ddp/ice.pkg: "
				   "`esplane doctor` names its package"},
	{"*DQO_RDA is not implemented*",
	 "this machine's gVNIC has only DQO queues, which need DPDK 23.11 or later", true},
	{"*Unsupported SFP*", "the card refuses its SFP module: fit one that its maker lists"},
	{"*Verbs device*", "Linux offers no RDMA device for the card: run `modprobe mlx5_ib`"},
	{"*ib_uverbs*", "Linux offers no RDMA device for the card: run `modprobe mlx5_ib`"},
	{"*failed to parse device*",
	 "no driver knows it: check its name and arguments, and that its driver is installed"},
	{"*Couldn't open*", "its file or interface cannot be opened: check the name"},
	{"*create umem*", "AF_XDP cannot lock its buffers in memory: run `ulimit -l unlimited`"},
	{"*create xsk socket*", "Linux refuses AF_XDP there: remove any other XDP program, lower "
				"the mtu, or use net_af_packet"},
	{"*Keep alive timeout*", "it has stopped answering"},
};

/* Drivers log from any thread. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char quoted[QUOTED_MAX];
static const struct cause *known;

/* Keeps the first errors, which name the cause where later ones name its consequences. */
static ssize_t remember(void *echo, const char *text, size_t length)
{
	char line[512];

	if (echo)
		fwrite(text, 1, length, echo);
	if (rte_log_cur_msg_loglevel() > (int)RTE_LOG_ERR)
		return length;
	snprintf(line, sizeof(line), "%.*s", (int)length, text);
	line[strcspn(line, "\n")] = '\0';
	pthread_mutex_lock(&lock);
	for (const struct cause *cause = causes; cause < causes + RTE_DIM(causes); cause++)
		if ((!known || cause->fatal) && !fnmatch(cause->pattern, line, FNM_CASEFOLD))
			known = cause;
	size_t used = strlen(quoted);

	snprintf(quoted + used, sizeof(quoted) - used, "%s%.*s", used ? "; " : "", QUOTED_MAX - 3,
		 line);
	pthread_mutex_unlock(&lock);
	return length;
}

void eal_errors_start(bool echo)
{
	rte_openlog_stream(
		fopencookie(echo ? stderr : NULL, "w", (cookie_io_functions_t){.write = remember}));
}

const char *eal_take_errors(const char *guess)
{
	static char taken[2 * QUOTED_MAX];

	pthread_mutex_lock(&lock);
	snprintf(taken, sizeof(taken), *quoted ? "%s (DPDK: %s)" : "%s%s",
		 known ? known->words : guess, quoted);
	*quoted = '\0';
	known = NULL;
	pthread_mutex_unlock(&lock);
	return taken;
}

bool eal_has_fatal_error(void)
{
	pthread_mutex_lock(&lock);
	bool fatal = known && known->fatal;

	pthread_mutex_unlock(&lock);
	return fatal;
}

const char *eal_guess(int fault)
{
	switch (abs(fault)) {
	case ENOMEM:
	case ENOBUFS:
		return "memory or buffers ran out: give it fewer queues, or more --buffers";
	case EINVAL:
	case ENOTSUP:
		return "its driver refuses a setting: check its arguments, mtu, queues and vlan";
	case EPERM:
	case EACCES:
		return "it was not permitted: run as root, and see what the host allows a VF";
	case EBUSY:
	case EAGAIN:
		return "it is busy: another process has it, or it is still being reset";
	default:
		return "it does not answer its driver: look at `dmesg`, and for a VF at its host";
	}
}
