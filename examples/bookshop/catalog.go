package main

import "strings"

// A Book is one result of search_books.
type Book struct {
	ID     string `json:"id"`
	Title  string `json:"title"`
	Author string `json:"author"`
	Year   int    `json:"year" description:"Year of first publication"`
}

var catalog = []Book{
	{"dune", "Dune", "Frank Herbert", 1965},
	{"dune-messiah", "Dune Messiah", "Frank Herbert", 1969},
	{"dispossessed", "The Dispossessed", "Ursula K. Le Guin", 1974},
	{"kindred", "Kindred", "Octavia E. Butler", 1979},
	{"solaris", "Solaris", "Stanisław Lem", 1961},
	{"vegetarian", "The Vegetarian", "Han Kang", 2007},
}

func search(query string, limit int) []Book {
	var found []Book
	for _, book := range catalog {
		if strings.Contains(strings.ToLower(book.Title+" "+book.Author), strings.ToLower(query)) {
			found = append(found, book)
		}
	}
	return found[:min(len(found), limit)]
}
