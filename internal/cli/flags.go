package cli

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"
)

// labelsFlag collects --label KEY=VALUE. pflag's own map flag would split values at commas, and silently let a repeated
// key replace an earlier value.
type labelsFlag map[string]string

func (l labelsFlag) Set(pair string) error {
	key, value, found := strings.Cut(pair, "=")
	if !found {
		return errors.New("write it as KEY=VALUE")
	}
	if earlier, repeated := l[key]; repeated && earlier != value {
		return fmt.Errorf("that key already has the value %q; give each key once", earlier)
	}
	l[key] = value
	return nil
}

func (labelsFlag) String() string { return "" }
func (labelsFlag) Type() string   { return "KEY=VALUE" }

// durationFlag is a duration flag that refuses zero, which a library's config would quietly replace with its default.
type durationFlag struct{ target *time.Duration }

func (d durationFlag) Set(text string) error {
	duration, err := time.ParseDuration(text)
	if err != nil || duration <= 0 {
		return errors.New("give a duration above zero, with its unit, such as 500ms, 15s or 2m")
	}
	*d.target = duration
	return nil
}

func (d durationFlag) String() string {
	if *d.target == 0 {
		return ""
	}
	return d.target.String()
}

func (durationFlag) Type() string { return "duration" }

type addressFlag struct{ target *netip.Addr }

func (a addressFlag) Set(text string) (err error) {
	if *a.target, err = netip.ParseAddr(strings.TrimSpace(text)); err != nil {
		return errors.New("give one IP address without a port, such as 10.1.2.3; a pod's is status.podIP")
	}
	return nil
}

func (a addressFlag) String() string {
	if !a.target.IsValid() {
		return ""
	}
	return a.target.String()
}

func (addressFlag) Type() string { return "IP" }

// bindAddressFlag is IP:PORT or :PORT, or 0 for none.
type bindAddressFlag struct{ target *netip.AddrPort }

func (b bindAddressFlag) Set(text string) error {
	if text = strings.TrimSpace(text); text == "0" {
		*b.target = netip.AddrPort{}
		return nil
	}
	host, portText, splitErr := net.SplitHostPort(text)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	ip, ipErr := netip.ParseAddr(host)
	if splitErr != nil || portErr != nil || port == 0 || ipErr != nil && host != "" {
		return errors.New(
			"give an IP address and a port, such as 10.1.2.3:7411, a port alone, such as :7411, or 0 for none",
		)
	}
	*b.target = netip.AddrPortFrom(ip, uint16(port))
	return nil
}

func (b bindAddressFlag) String() string {
	switch {
	case b.target.Port() == 0:
		return "0"
	case !b.target.Addr().IsValid():
		return fmt.Sprint(":", b.target.Port())
	}
	return b.target.String()
}

func (bindAddressFlag) Type() string { return "address" }
