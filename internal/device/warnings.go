package device

// Warning says how the agent is known to mislead, if it is. Tenure sees only its on or off, so it cannot tell.
func Warning(agent string) string {
	switch agent {
	case "fence_vmware_rest":
		return "fence_vmware_rest reads a suspended machine as off, and that would resume its old pods: never suspend these machines"
	case "fence_virsh":
		return "fence_virsh reads a machine that is shutting down or suspended as off, while it can still write or wake: drain these machines before you stop them from the host"
	case "fence_rhevm":
		return "fence_rhevm reads a machine as off when the engine's answer has no status: fence each drained node once, to see that it does"
	case "fence_aws":
		return "fence_aws reads status anywhere, but stops nothing unless it can reach the instance metadata service: fence a drained node once, to see that it can"
	}
	return ""
}
