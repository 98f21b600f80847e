// Command penstock runs, checks and draws pipeline files. docs/command.md is its manual.
package main

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"runtime/debug"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/penstock-go/penstock/config"
	"github.com/penstock-go/penstock/internal/redact"
)

type commandLine struct {
	Run       runCommand       `cmd:"" help:"Run a pipeline file, or a pipeline given by flags."`
	Check     checkCommand     `cmd:"" help:"Find what is wrong with a pipeline file, without running it."`
	Graph     graphCommand     `cmd:"" help:"Draw a pipeline as a Mermaid flowchart."`
	Schema    schemaCommand    `cmd:"" help:"Print the JSON Schema of pipeline files, for editors."`
	Reference referenceCommand `cmd:"" help:"Print every source, stage and sink with its keys."`
	Devices   devicesCommand   `cmd:"" help:"List the devices that ops can run on."`
	Bench     benchCommand     `cmd:"" help:"Measure this machine."`
	Version   kong.VersionFlag `help:"Print the version."`
}

// An exitStatus ends the command, which has said all that there is to say.
type exitStatus int

const (
	statusFailed    exitStatus = 1
	statusUsage     exitStatus = 2
	statusCancelled exitStatus = 130 // as a shell reports Ctrl-C
)

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

const description = `Streaming pipelines on the CPU and the GPU.

  penstock run edges.yaml
  penstock run --in photos --stage 'resize: {width: 1600}' --out small/`

func main() { os.Exit(int(execute(os.Args[1:]))) }

func execute(args []string) exitStatus {
	if len(args) == 0 {
		args = []string{"--help"}
	} else if args[0] == "help" {
		args = append(args[1:], "--help")
	}
	command, err := newParser(new(commandLine)).Parse(args)
	if err != nil {
		hint := "see penstock --help"
		if strings.HasPrefix(err.Error(), "unexpected argument") && len(args) > 2 {
			hint = "put quotes around a glob or a stage, or " + hint
		}
		complain(fmt.Errorf("%w (%s)", err, hint))
		return statusUsage
	}
	err = command.Run()
	if status, ok := errors.AsType[exitStatus](err); ok || err == nil {
		return status
	}
	complain(err)
	return statusFailed
}

func newParser(into *commandLine) *kong.Kong {
	return kong.Must(into, kong.Name("penstock"), kong.Description(description), kong.Vars{"version": version()},
		kong.KindMapper(reflect.String, kong.MapperFunc(verbatim)), kong.NamedMapper("repeated", kong.MapperFunc(verbatim)),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}))
}

// verbatim replaces kong's reading of strings, which changes a file's name that is not UTF-8, and either refuses
// every value that starts with a hyphen, as names and lists of stages can, or takes the next flag for one.
func verbatim(ctx *kong.DecodeContext, target reflect.Value) error {
	token := ctx.Scan.Pop()
	value := reflect.ValueOf(token.String())
	switch kind := token.InferredType(); {
	case token.IsEOL(), kind == kong.FlagToken, kind == kong.ShortFlagToken && value.Len() == len("-q"):
		return errors.New("it needs a value")
	case target.Kind() == reflect.Slice:
		value = reflect.Append(target, value)
	}
	target.Set(value)
	return nil
}

func complain(err error) { fmt.Fprintln(os.Stderr, message(err)) }

// message leaves findings as editors expect them, with the file first.
func message(err error) string {
	if findings, ok := errors.AsType[config.Findings](err); ok {
		var lines []string
		for _, f := range findings {
			if f.File == "" {
				f.File = "penstock"
			}
			lines = append(lines, f.String())
		}
		return redact.Text(strings.Join(lines, "\n"))
	}
	return "penstock: " + redact.Text(err.Error())
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return "penstock " + info.Main.Version
	}
	return "penstock"
}
