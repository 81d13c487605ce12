"""Reports: `blocks` says what one holds, `page` makes it HTML, and `folder` saves its files."""
