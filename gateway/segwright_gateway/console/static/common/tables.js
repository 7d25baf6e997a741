// The server's tables of colours, network families and output formats.

export const TABLES = JSON.parse(document.body.dataset.tables);
