#!/bin/sh
# Runs before each start of the stack. The first time, it makes the keys and the log, and grants
# the agent's key. It never replaces one, and carries on from where it was interrupted.
set -eu
umask 077
cd /data

if [ ! -s shared/read-token ]; then
    python3 -c 'import secrets; print(secrets.token_hex(24))' >shared/read-token
fi

if [ ! -e log/segments ]; then
    if [ -e shared/policy ]; then
        echo "The log's volume is empty, but there has been a log. Restore that volume, or" \
            "delete everything with: docker compose down --volumes" >&2
        exit 1
    fi
    if [ ! -s agent/agent.vkey ]; then
        rm -f agent/agent.key # No log has granted it.
        nightlog-agent keygen --name agent --out agent/agent.key >agent/agent.vkey
    fi
    origin=${NIGHTLOG_ORIGIN:-nightlog.localhost/$(python3 -c 'import os; print(os.urandom(6).hex())')}
    nightlog-logd init --dir log --origin "$origin" --root-key root-key/root.key \
        --grant "$(cat agent/agent.vkey)" >/dev/null
fi

if [ ! -e agent/agent.key ]; then
    echo "The agent's key is gone. Restore its volume, or make /data/agent/agent.key and grant it." >&2
    exit 1
fi

cp log/policy shared/policy.new
mv shared/policy.new shared/policy
echo "The policy to give an auditor:"
cat shared/policy
