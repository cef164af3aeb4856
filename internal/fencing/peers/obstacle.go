package peers

// Obstacle is why a live node's peers could not show it to be lost, in words. The zero value means that they could.
type Obstacle string

// The obstacles.
const (
	NoPart Obstacle = "its witness has no peers: it is of an earlier release, has them turned off, " +
		"or could not open its UDP port"
	NoCell Obstacle = "its witness is in no cell: no other witness has peers turned on, " +
		"or the controller may not patch the witnesses' Leases"
	NewCell        Obstacle = "its witness has not yet taken up its new cell"
	WitnessBlocked Obstacle = "its peers get no UDP packets from its witness"
	KubeletBlocked Obstacle = "its peers get no answer from its kubelet's TCP port"
)

// ObstacleTo returns what keeps the node from being lost within seconds of its death.
func ObstacleTo(cell Cell, node string, testimonyOf func(node string) Testimony) Obstacle {
	switch own := testimonyOf(node).Report; {
	case own == nil:
		return NoPart
	case len(cell.Members) == 0:
		return NoCell
	case own.Cell != cell.Version:
		return NewCell
	}
	hearing, reaching := 0, 0
	for _, peer := range cell.Members {
		if report := testimonyOf(peer.Node).Report; peer.Node != node && report != nil {
			if s := report.on(node); s.State == Heard {
				if hearing++; !s.KubeletBlocked {
					reaching++
				}
			}
		}
	}
	switch {
	case !cell.isMost(hearing):
		return WitnessBlocked
	case !cell.isMost(reaching):
		return KubeletBlocked
	}
	return ""
}
