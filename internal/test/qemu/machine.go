package qemu

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/tenure/tenure/internal/test/lab"
	"github.com/tenure/tenure/internal/test/lab/footprint"
	"github.com/tenure/tenure/internal/test/lab/proc"
)

const bridge = "lab"

// leanKernel turns off hardening and huge pages, which cost much under emulation.
const leanKernel = "mitigations=off init_on_alloc=0 hardened_usercopy=off randomize_kstack_offset=off lsm=capability " +
	"audit=0 norandmaps transparent_hugepage=never"

// Wire gives this network namespace the bridge and the cluster's address. It refuses a namespace that has any other
// interface up.
func Wire(ctx context.Context) error {
	interfaces, err := net.Interfaces()
	for _, found := range interfaces {
		if found.Flags&net.FlagUp != 0 {
			return errors.New("this network namespace is not a new one, so its addresses are left alone")
		}
	}
	return errors.Join(
		err,
		ip(
			ctx, "link set lo up", "link add "+bridge+" address 52:54:00:00:01:00 type bridge",
			"address add "+lab.ServiceAddress+"/16 dev "+bridge, "link set "+bridge+" up",
		),
		// Pods on different machines reach each other through this namespace, which the setting belongs to.
		os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0o600),
	)
}

func ip(ctx context.Context, commands ...string) (err error) {
	for _, command := range commands {
		err = errors.Join(err, run(ctx, "ip", strings.Fields(command)...))
	}
	return err
}

// Machine is one emulated machine. It is safe for concurrent use.
type Machine struct {
	Name, UUID string
	// Watchdog is the driver of its watchdog device: i6300esb on the first machine, and softdog on the others.
	Watchdog string

	cluster *lab.Cluster
	disk    disk
	number  int

	mu        sync.Mutex
	qemu      *proc.Process
	console   *os.File
	powerCuts int
	resets    []time.Time
	lastWords string
	failure   error
}

// Boot switches on a machine for each name, which the cluster must have among its kubelets.
func Boot(ctx context.Context, cluster *lab.Cluster, names []string) (machines []*Machine, err error) {
	d, err := newDisk(ctx, cluster)
	if err != nil {
		return nil, err
	}
	for i, name := range names {
		m := &Machine{Name: name, UUID: string(uuid.NewUUID()), cluster: cluster, disk: d, number: i + 1}
		if m.Watchdog = "softdog"; i == 0 {
			m.Watchdog = "i6300esb"
		}
		if err := ip(
			ctx, "tuntap add "+m.tap()+" mode tap", "link set "+m.tap()+" master "+bridge+" up",
			"route add "+m.podRange()+" via "+m.address(),
		); err != nil {
			return nil, err
		}
		m.SetPower(true)
		machines, err = append(machines, m), errors.Join(err, m.failure)
	}
	return machines, err
}

func (m *Machine) tap() string      { return fmt.Sprint("tap", m.number) }
func (m *Machine) address() string  { return fmt.Sprint("10.0.1.", m.number) }
func (m *Machine) podRange() string { return fmt.Sprintf("10.1.%d.0/24", m.number) }

// Power is what the machine's BMC reads.
func (m *Machine) Power() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.powered()
}

func (m *Machine) powered() bool { return m.qemu != nil && !m.qemu.Exited() }

// SetPower kills or starts the emulator.
func (m *Machine) SetPower(on bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if on && !m.powered() {
		m.failure = m.start()
	} else if !on && m.powered() {
		m.qemu.Kill()
		_ = m.console.Close()
		m.powerCuts++
	}
}

func (m *Machine) start() error {
	keyboard, console, err := os.Pipe()
	if err != nil {
		return err
	}
	defer keyboard.Close()
	// Emulation is the same everywhere, which nested virtualisation is not.
	cmd := exec.Command(
		"qemu-system-x86_64",
		"-accel",
		"tcg,thread=multi",
		// QEMU before 8.1 drops the memory barriers of a machine that can have only one processor, and its devices can
		// then miss a request. The second socket stays empty.
		"-smp",
		"1,maxcpus=2",
		"-m",
		"1536",
		"-nodefaults",
		"-display",
		"none",
		"-serial",
		"stdio",
		"-uuid",
		m.UUID,
		"-drive",
		"if=none,id=root,format=raw,snapshot=on,file="+m.disk.image,
		"-device",
		"nvme,drive=root,serial=root",
		"-netdev",
		"tap,id=net,script=no,downscript=no,ifname="+m.tap(),
		"-device",
		fmt.Sprintf("virtio-net-pci,netdev=net,romfile=,mac=52:54:00:00:00:%02x", m.number),
		"-device",
		"i6300esb",
		// A reset then ends the emulator, which restartAfterReset notices.
		"-no-reboot",
		"-kernel",
		m.disk.kernel,
		"-initrd",
		m.disk.initrd,
		"-append",
		fmt.Sprintf(
			"console=ttyS0 loglevel=5 nr_cpus=1 no_timer_check "+leanKernel+" NODE=%s NUMBER=%d TOKEN=%s WATCHDOG=%s",
			m.Name,
			m.number,
			m.cluster.KubeletToken(m.Name),
			m.Watchdog,
		),
	)
	cmd.Stdin, m.console = keyboard, console
	if m.qemu, err = m.cluster.Run(cmd); err == nil {
		go m.restartAfterReset(m.qemu)
	}
	return err
}

// restartAfterReset ends with the emulator, which the cluster kills when it stops.
func (m *Machine) restartAfterReset(qemu *proc.Process) {
	if code, _ := qemu.Wait(context.Background()); code == 0 {
		m.mu.Lock()
		defer m.mu.Unlock()
		_ = m.console.Close()
		m.resets, m.lastWords = append(m.resets, time.Now()), qemu.Tail()
		m.failure = m.start()
	}
}

// Resets returns the times at which the machine has reset itself, and the end of its console before the last.
func (m *Machine) Resets() (times []time.Time, lastWords string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.resets), m.lastWords
}

// Unplug takes the machine off the network, or puts it back.
func (m *Machine) Unplug(ctx context.Context, unplugged bool) error {
	if unplugged {
		return ip(ctx, "link set "+m.tap()+" nomaster")
	}
	return ip(ctx, "link set "+m.tap()+" master "+bridge)
}

// PowerCuts counts the times that the machine has lost power.
func (m *Machine) PowerCuts() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.powerCuts
}

// Load returns how much of a core the emulator takes in the next span of time.
func (m *Machine) Load(ctx context.Context, span time.Duration) (float64, error) {
	m.mu.Lock()
	pid := m.qemu.PID()
	m.mu.Unlock()
	return footprint.Cores(ctx, pid, span)
}

// Freeze stops the machine's processor, and leaves its power on.
func (m *Machine) Freeze() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.qemu.Signal(syscall.SIGSTOP)
}

// Type makes the machine's init run the shell command.
func (m *Machine) Type(command string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, err := io.WriteString(m.console, command+"\n")
	return err
}

// Console returns all that the machine has printed since its last boot.
func (m *Machine) Console() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.failure != nil {
		return m.failure.Error()
	}
	return m.qemu.Output()
}

// CutOff drops what the machine and its pods send to the API server, and nothing else, until heal is called.
func (m *Machine) CutOff(ctx context.Context) (heal func() error, err error) {
	table := "table ip " + m.tap()
	return func() error { return run(ctx, "nft", "delete "+table) }, run(
		ctx,
		"nft",
		fmt.Sprintf(
			"%s { chain input { type filter hook input priority 0; ip saddr { %s, %s } tcp dport 443 drop; }; }", table,
			m.address(), m.podRange(),
		),
	)
}
