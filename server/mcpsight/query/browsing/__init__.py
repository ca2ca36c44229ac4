"""The dashboard's questions: long lists a page at a time, and the figures behind its charts."""
