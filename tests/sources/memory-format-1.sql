PRAGMA application_id = 1181709932;
CREATE TABLE versions (part TEXT PRIMARY KEY, version INTEGER NOT NULL);
CREATE TABLE note_scopes (scope TEXT PRIMARY KEY, epoch TEXT NOT NULL, revision INTEGER NOT NULL);
CREATE TABLE notes (
    scope TEXT NOT NULL, revision INTEGER NOT NULL, key TEXT NOT NULL, text TEXT NOT NULL,
    source TEXT NOT NULL, saved REAL NOT NULL, expires REAL, always BOOLEAN NOT NULL,
    quarantine TEXT NOT NULL, vector BLOB, PRIMARY KEY (scope, revision));
CREATE INDEX notes_by_key ON notes (scope, key, revision);
CREATE TABLE scratchpads (
    scope TEXT NOT NULL, task TEXT NOT NULL, key TEXT NOT NULL, text TEXT NOT NULL, PRIMARY KEY (scope, task, key));
INSERT INTO versions VALUES ('memory', 1);
INSERT INTO note_scopes VALUES ('ann', '5b1f0c9e2a7d4e36', 2);
INSERT INTO notes VALUES ('ann', 1, 'drink', 'Prefers iced tea', 'agent', 1.0, NULL, 0, '', NULL);
INSERT INTO notes VALUES ('ann', 2, 'drink', 'Prefers tea', 'user', 2.0, NULL, 1, '', NULL);
INSERT INTO scratchpads VALUES ('ann', 'task', 'plan', 'boil water');
