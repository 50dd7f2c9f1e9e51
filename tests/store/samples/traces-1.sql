PRAGMA application_id = 1181709932;
CREATE TABLE versions (part TEXT PRIMARY KEY, version INTEGER NOT NULL);
CREATE TABLE traces (
    scope TEXT NOT NULL, key TEXT NOT NULL, time DOUBLE PRECISION NOT NULL, record TEXT NOT NULL,
    PRIMARY KEY (scope, key));
CREATE INDEX traces_by_age ON traces (time);
INSERT INTO versions VALUES ('traces', 1);
INSERT INTO traces VALUES ('', '3c9d1e7a5b20f846', 1.0, '{"foveal_trace":1,"kind":"event","time":1.0,"name":"old"}');
