package ptx_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/internal/ptx"
)

const text = `// .entry commented(.param .u32 x)
.version 8.7
.extern .func (.param .b32 r) vprintf(.param .b64 a, .param .b64 b);
.func (.param .b32 r) inner(
	.param .b64 p
)
{
	ld.inner;
}
.func outer()
{
	call inner;
}
.visible .entry all(
	.param .u64 .ptr .global .align 16 a, /* a, pointer) */
	.param .f32 b,
	.param .s8 c,
	.param .b32 d,
	.param .align 8 .b8 e[24]
)
.maxntid 256, 1, 1
{
	{ call outer; }
	ret;
}
.entry bare
{
	ret;
}
`

func TestSignaturesOfEveryCompilersSpelling(t *testing.T) {
	kernels, err := ptx.Kernels(text)
	require.NoError(t, err)
	assert.Equal(t, map[string][]ptx.Param{
		"all":  {{Kind: ptx.Integer, Size: 8}, {Kind: ptx.Float, Size: 4}, {Kind: ptx.Integer, Size: 1}, {Kind: ptx.Bits, Size: 4}, {Kind: ptx.Bits, Size: 24}},
		"bare": {},
	}, kernels)
	_, err = ptx.Kernels(".entry k(.param .texref t)")
	assert.ErrorContains(t, err, `kernel "k": cannot read the parameter ".param .texref t"`)
}

func TestCodeFollowsCalls(t *testing.T) {
	assert.Contains(t, ptx.Code(text, "all"), "ld.inner")
	assert.Equal(t, ".entry bare\n{\n\tret;\n}", ptx.Code(text, "bare"))
}

func TestVersionNamesItsDriver(t *testing.T) {
	assert.Equal(t, 570, ptx.Driver(ptx.Version(text)))
}
