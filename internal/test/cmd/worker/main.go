// Command worker is the program that the lab gives to `tenure run`. It writes to a ledger until SIGTERM.
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"github.com/tenure/tenure/internal/test/lab/ledger"
)

func main() {
	stubborn := flag.Bool("stubborn", false, "work on after SIGTERM")
	warm := flag.Bool("warm", false, "work only from a -promote to the next -demote")
	promote := flag.Bool("promote", false, "promote this replica's warm worker, and exit")
	demote := flag.Bool("demote", false, "demote this replica's warm worker, and exit")
	flag.Parse()
	var err error
	switch book := ledger.Ledger(flag.Arg(0)); {
	case *warm:
		err = standBy(book)
	case *promote:
		err = tell(book, os.Getenv("TENURE_TOKEN"))
	case *demote:
		err = tell(book, "0")
	default:
		err = work(book, *stubborn)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func work(book ledger.Ledger, stubborn bool) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	if stubborn {
		ctx = context.WithoutCancel(ctx)
	}
	token, err := strconv.ParseInt(os.Getenv("TENURE_TOKEN"), 10, 64)
	if err != nil {
		return err
	}
	return book.Work(ctx, os.Getenv("TENURE_IDENTITY"), token)
}
