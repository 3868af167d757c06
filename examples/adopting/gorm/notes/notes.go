// Package notes is a service on GORM that knows nothing of idemkit, and passes no context.
package notes

import (
	"fmt"
	"log"
	"net/http"

	"gorm.io/gorm"
)

// Note is a row of the table notes.
type Note struct {
	ID   uint
	Text string
}

// New creates the table, and serves POST /notes?text=hello.
func New(db *gorm.DB) (http.Handler, error) {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /notes", func(w http.ResponseWriter, r *http.Request) {
		note := Note{Text: r.FormValue("text")}
		if err := db.Create(&note).Error; err != nil {
			log.Print(err)
			http.Error(w, "the note was not saved", http.StatusInternalServerError)
			return
		}
		log.Printf("saved note %d", note.ID)
		w.WriteHeader(http.StatusCreated)
		fmt.Fprintln(w, "note", note.ID)
	})
	return mux, db.AutoMigrate(&Note{})
}
