/*
 * The WAN port of `ports: linux`: Linux's sockets for ESP and AH, and for ESP in UDP. To the stages
 * it is an Ethernet port, so it takes off and puts on the headers that the sockets keep.
 */
#pragma once

#include "dataplane/core/buffers.h"
#include "dataplane/core/port.h"
#include "dataplane/ports/linux/ike_relay.h"

#define SOCKETS_MTU 1500
#define SOCKETS_UDP_PORTS_MAX 16

/* NULL, with errno, on a fault. */
struct port *sockets_port_open(const struct buffers *buffers);
/* The control thread's. Takes a UDP port until it closes. 0 or an errno. */
int sockets_port_listen(struct port *port, uint16_t number);
/*
 * Where it listens for that port, or 0 if it does not. Without the right to a port below 1024 it
 * takes any other, and leaves it to the firewall to rewrite the one into the other.
 */
uint16_t sockets_port_bound(const struct port *port, unsigned version, uint16_t number);
/* charon's end of the socket pair that carries IKE: see ike_relay.h. */
int sockets_port_ike_fd(const struct port *port);
/*
 * Asks Linux how the port would reach the peer. Fills in a local address that is all zeros, and
 * returns the path's MTU, or 0 if there is no way.
 */
uint32_t sockets_probe_path(struct ip_address *local, const struct ip_address *remote);
