package publisher

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenure/tenure/internal/test/expect"
	"github.com/tenure/tenure/internal/test/lab/labtest"
)

// podNetwork gives a new network namespace a pod's addresses, a second network, a Service's address as under IPVS,
// and no way out.
const podNetwork = `set -e
ip link add eth0 type veth peer name net1
ip link set eth0 up
ip link set net1 up
ip link set lo up
"$@"
ip address add 172.16.0.5/24 dev net1
ip address add 10.96.0.99/32 dev net1
ip address add 10.244.1.7/24 dev eth0
ip address add fd00:244::7/64 dev eth0 nodad
ip route add default via 10.244.1.1
ip route add default via fd00:244::1
exec "$@"`

func TestTheDefaultAddressIsThePods(t *testing.T) {
	if os.Getenv("IN_POD") != "" {
		for _, spec := range []corev1.ServiceSpec{
			{ClusterIP: "10.96.0.10"}, {ClusterIP: "fd00:96::10"},
			{ClusterIP: "10.96.0.99", IPFamilies: []corev1.IPFamily{"IPv4"}},
			{ClusterIP: "None", IPFamilies: []corev1.IPFamily{"IPv4"}}, {ClusterIP: "None", IPFamilies: []corev1.IPFamily{"IPv6"}},
		} {
			address, err := ownAddress(&corev1.Service{Spec: spec})
			fmt.Println(spec.ClusterIP, address, err)
		}
		return
	}
	labtest.NeedsPrograms(t, "ip")
	cmd := exec.Command("sh", "-c", podNetwork, "sh", os.Args[0], "-test.run", t.Name())
	cmd.Env = append(os.Environ(), "IN_POD=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
	}
	output, err := cmd.CombinedOutput()
	expect.Contains(t, fmt.Sprint(string(output), err), "give it with --service-address",
		"10.96.0.10 10.244.1.7 <nil>\nfd00:96::10 fd00:244::7 <nil>\n10.96.0.99 10.244.1.7 <nil>\n"+
			"None 10.244.1.7 <nil>\nNone fd00:244::7 <nil>\n")
}
