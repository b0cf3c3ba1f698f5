"""Tables in any form: CSV, JSON and workbooks, their headers and their cells."""
