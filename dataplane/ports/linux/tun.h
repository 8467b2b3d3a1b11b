/*
 * The LAN port of `ports: linux`: the TUN interfaces that Linux routes cleartext into. Its frames
 * are IP packets, and buffer_tunnel() tells which interface each came by or is bound for.
 */
#pragma once

#include "dataplane/core/buffers.h"
#include "dataplane/core/port.h"

/* NULL, with errno, on a fault. */
struct port *tun_port_open(const struct buffers *buffers);
/*
 * The control thread's. The TUN has IFF_VNET_HDR, and is that of the routed tunnel, or with
 * NO_TUNNEL that of all others. The port keeps a descriptor of its own.
 */
bool tun_port_attach(struct port *port, uint32_t tunnel, int fd);
/* Returns NULL, or what to give to tun_release() once no stage can be using it. */
void *tun_port_detach(struct port *port, uint32_t tunnel);
void tun_release(void *tun);
