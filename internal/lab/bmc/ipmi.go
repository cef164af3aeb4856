package bmc

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/lab"
)

// IPMIPrograms are what StartIPMI and its agent need.
func IPMIPrograms() []string { return []string{"ipmi_sim", "ipmitool", "/usr/sbin/fence_ipmilan"} }

const lanConfig = `name "lab"
set_working_mc 0x20
startlan 1
addr 127.0.0.1 %s
priv_limit admin
allowed_auths_callback md5
allowed_auths_user md5
allowed_auths_operator md5
allowed_auths_admin md5
guid 0123456789abcdef0123456789abcdef
endlan
chassis_control "%s"
user 2 true "%s" "%s" admin 10 md5
`

const emulation = `mc_setbmc 0x20
mc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02
mc_enable 0x20
`

// chassisControl passes ipmi_sim's question to this process.
const chassisControl = `#!/bin/bash
exec 3<>/dev/tcp/127.0.0.1/%d
echo "$*" >&3
cat <&3
`

// StartIPMI runs OpenIPMI's server until the cluster stops, and returns fence_ipmilan's parameters for it.
func StartIPMI(cluster *lab.Cluster, power Switch) (map[string]v1alpha1.Parameter, error) {
	control, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	cluster.OnStop(func() { _ = control.Close() })
	go serveChassis(control, power)

	dir := cluster.NewFile("ipmi")
	script, config, commands := filepath.Join(dir, "chassis"), filepath.Join(dir, "lan.conf"), filepath.Join(dir, "sim.emu")
	port, err := lab.FreePort()
	if err := errors.Join(err, os.Mkdir(dir, 0o700),
		os.WriteFile(script, fmt.Appendf(nil, chassisControl, control.Addr().(*net.TCPAddr).Port), 0o700),
		os.WriteFile(config, fmt.Appendf(nil, lanConfig, port, script, Username, Password), 0o600),
		os.WriteFile(commands, []byte(emulation), 0o600),
	); err != nil {
		return nil, err
	}
	_, err = cluster.Run(exec.Command("ipmi_sim", "-n", "-c", config, "-f", commands, "-s", dir))
	return map[string]v1alpha1.Parameter{"ip": "127.0.0.1", "ipport": v1alpha1.Parameter(port), "lanplus": "1", "cipher": "3"}, err
}

func serveChassis(control net.Listener, power Switch) {
	for {
		conn, err := control.Accept()
		if err != nil {
			return
		}
		question, _ := bufio.NewReader(conn).ReadString('\n')
		switch strings.TrimSpace(question) {
		case "get power":
			fmt.Fprintln(conn, map[bool]string{true: "power:1", false: "power:0"}[power.Power()])
		case "set power 0":
			power.SetPower(false)
		case "set power 1":
			power.SetPower(true)
		}
		_ = conn.Close()
	}
}
