<?php
declare(strict_types=1);

header('Content-Type: text/plain');
echo "PHP answers {$_SERVER['REQUEST_URI']}\n";
