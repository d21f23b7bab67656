/* Tells the programs of a step where the proxy is. Each function does nothing unless some host is
 * allowed. */
#ifndef NIGHTLOG_SANDBOX_PROXY_CLIENTS_H
#define NIGHTLOG_SANDBOX_PROXY_CLIENTS_H

#include "sandbox/settings.h"

/* Adds the variables for the proxy and the CA certificates. */
void clients_add_variables(struct settings *settings, bool has_image);

/* Java ignores those variables. This adds an extra that covers the net.properties of each JDK in
 * the system, the mounts and the extras. JAVA_TOOL_OPTIONS would be simpler, but every JVM prints
 * it on stderr, which breaks tests that compare output. */
void clients_cover_java_defaults(struct settings *settings);

#endif
