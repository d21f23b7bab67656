AGENT_SOURCES := $(call sources,agent)
