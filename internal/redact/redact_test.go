package redact

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPasswordsAreHiddenHoweverTheyAreTyped(t *testing.T) {
	for _, password := range []string{"hunter2", "1234", "p@ss", "a/b#c?d", "two words", "two w@rds", "12:34", "%zz", `it's"`} {
		for _, user := range []string{"admin", "", "me@example.com"} {
			assert.Equal(t, "open rtsp://"+user+":xxxxx@cam:554/1: refused", Text("open rtsp://"+user+":"+password+"@cam:554/1: refused"))
		}
	}
	assert.Equal(t, "http://cam/a?user=me&pwd=xxxxx&size=2", Text("http://cam/a?user=me&pwd=hunter2&size=2"))
	assert.Equal(t, "http://cam/a?access_token=xxxxx", Text("http://cam/a?access_token=abc"))
	assert.Equal(t, "nats://a:xxxxx@one and nats://c:xxxxx@two", Text("nats://a:b@one and nats://c:d@two"))
}

func TestTextWithoutPasswordsStays(t *testing.T) {
	for _, text := range []string{
		"", "photos/a:b@2x.png", "rtsp://admin@cam/1", "http://[::1]:80/a@2x.png",
		"http://cam:8080/video: write to me@example.com", "http://cam:8080 is down, says me@example.com",
	} {
		assert.Equal(t, text, Text(text))
	}
}
