package cmd

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"example.com/linkerd/cli/internal/tap"
	"example.com/linkerd/internal/viz/tapapi"
)

func newTap(e *env) *cobra.Command {
	var flags tapFlags
	var output string
	var credentials bool
	cmd := &cobra.Command{
		Use:   "tap KIND[/NAME]",
		Short: "Print the requests that pods send and receive, as they happen",
		Long: `Print the requests that pods send and receive, as they happen. The install needs --tap.
The JSON formats include headers if you may see them, with credentials redacted.`,
		Example: `  linkerd tap deploy/web -n shop
  linkerd tap deploy/web -n shop --to svc/db --path /orders -o wide
  linkerd tap ns/shop -o json --duration 10s`,
		Args: tapArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			printer, showsHeaders, err := tap.NewPrinter(output)
			switch {
			case err != nil:
				return err
			case credentials && !showsHeaders:
				return errors.New("--show-credentials: only -o json and -o jsonpath show headers; add one of them")
			case credentials:
				flags.query.Detail = tapapi.Credentials
			case showsHeaders:
				flags.query.Detail = tapapi.Headers
			}
			client, err := flags.connect(cmd.Context(), e, args)
			if err != nil {
				return err
			}
			started := false
			var withheld error
			handle := func(message tapapi.Message) error {
				if !started && withheld != nil {
					e.notef("Headers are left out: %v", withheld)
				}
				started = true
				if message.Notice != nil {
					e.notef("%s", tap.Sentence(message.Notice))
					return nil
				}
				return printer(e.stdout, message.Event)
			}
			err = flags.stream(cmd.Context(), client, handle)
			if !started && flags.query.Detail == tapapi.Headers && errors.Is(err, tapapi.ErrForbidden) {
				withheld, flags.query.Detail = err, tapapi.Requests
				err = flags.stream(cmd.Context(), client, handle)
			}
			// A tap has no end of its own, so closing the pipe, as head does, is a way to stop it.
			if errors.Is(err, syscall.EPIPE) {
				return nil
			}
			return err
		},
	}
	flags.register(cmd, e)
	cmd.Flags().StringVarP(&output, "output", "o", "", "wide, json or jsonpath=TEMPLATE (default: one short line for each event)")
	cmd.Flags().BoolVar(&credentials, "show-credentials", false, "do not redact headers; this takes a further permission")
	return cmd
}

func newTop(e *env) *cobra.Command {
	var flags tapFlags
	var top tap.Top
	cmd := &cobra.Command{
		Use:   "top KIND[/NAME]",
		Short: "Sum up live requests by path, with their latency and success rate",
		Long: `Sum up live requests by path, with their latency and success rate. The install needs --tap.
A terminal shows the table as it changes. It is also printed when the command ends.`,
		Example: `  linkerd top deploy/web -n shop
  linkerd top ns/shop --routes --hide-sources --duration 30s`,
		Args: tapArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			client, err := flags.connect(cmd.Context(), e, args)
			if err != nil {
				return err
			}
			stream := func(handle func(tapapi.Message) error) error { return flags.stream(cmd.Context(), client, handle) }
			var notes []string
			if screen := tap.NewScreen(&top, e.stdout); screen != nil {
				notes, err = screen.Show(cmd.Context(), stream)
			} else {
				err = stream(func(message tapapi.Message) error {
					if message.Notice != nil {
						e.notef("%s", tap.Sentence(message.Notice))
					} else {
						top.Add(message.Event)
					}
					return nil
				})
			}
			if top.Len() > 0 {
				// e.Out takes nothing after an interrupt, which is how this command usually ends.
				_, unwritten := fmt.Fprintln(e.stdout, strings.Join(top.Lines(), "\n"))
				err = cmp.Or(err, unwritten)
			} else if err == nil {
				notes = append(notes, "No request finished in that time.")
			}
			for _, note := range notes {
				e.notef("%s", note)
			}
			return err
		},
	}
	flags.register(cmd, e)
	cmd.Flags().BoolVar(&top.HideSources, "hide-sources", false, "merge all callers, and leave out their column")
	cmd.Flags().BoolVar(&top.Routes, "routes", false, "give each route a row, not each path")
	return cmd
}

func tapArgs(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return fmt.Errorf("name the pods, as in '%[1]s deploy/web' or '%[1]s ns/shop'", cmd.CommandPath())
	}
	return nil
}
