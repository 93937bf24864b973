package cmd

import (
	"fmt"

	"github.com/spf13/cobra"

	"example.com/linkerd/internal/version"
)

func newVersion(e *env) *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := fmt.Fprintln(e.Out, "Client version:", version.String())
			return err
		},
	}
}
