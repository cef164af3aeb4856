package feeder

import (
	"testing"
	"testing/fstest"

	"github.com/tenure/tenure/internal/fencing/watchdog"
	"github.com/tenure/tenure/internal/test/expect"
)

func sysWith(changes map[string]string) fstest.MapFS {
	sys := fstest.MapFS{}
	for name, text := range map[string]string{"dev": "248:0", "identity": "iTCO_wdt", "nowayout": "0", "state": "inactive"} {
		if changed, is := changes[name]; is {
			text = changed
		}
		if text != "" {
			sys["class/watchdog/watchdog0/"+name] = &fstest.MapFile{Data: []byte(text + "\n")}
		}
	}
	return sys
}

func TestADeviceIsDescribedWithoutBeingOpened(t *testing.T) {
	expect.Equal(t, "a sound device", inspect(sysWith(nil), "/dev/watchdog"), watchdog.Device{Identity: "iTCO_wdt"})
	expect.Equal(t, "running", inspect(sysWith(map[string]string{"state": "active"}), "/dev/watchdog0").Running, true)
	expect.Contains(t, inspect(sysWith(nil), "/dev/watchdog1").Problem, "no watchdog device /dev/watchdog1", "driver")
	expect.Contains(t, inspect(sysWith(nil), "/dev/sda").Problem, "no watchdog device")
	expect.Contains(t, inspect(sysWith(map[string]string{"nowayout": "1"}), "/dev/watchdog0").Problem, "nowayout=0")
	expect.Contains(
		t,
		inspect(sysWith(map[string]string{"nowayout": ""}), "/dev/watchdog0").Problem,
		"CONFIG_WATCHDOG_SYSFS",
	)
}

func TestTheLastLoadOfSoftdogCounts(t *testing.T) {
	const (
		sound = "<6>[ 9.1] softdog: initialized. soft_noboot=0 soft_margin=60 sec soft_panic=0 (nowayout=0)\n"
		dud   = "<6>[ 9.2] softdog: initialized. soft_noboot=1 soft_margin=60 sec soft_panic=0 (nowayout=0)\n"
	)
	for log, want := range map[string][2]bool{"": {}, dud + sound: {false, true}, sound + dud: {true, true}} {
		problem, known := softdogProblem([]byte(log))
		expect.Equal(t, "a problem, and known, after "+log, [2]bool{problem != "", known}, want)
	}
}
