# An instance that tags itself, from an image that has zonetag installed.

terraform {
  required_providers {
    aws = { source = "hashicorp/aws", version = "~> 6.0" }
  }
}

variable "region" { type = string }
variable "ami" { type = string }
variable "subnet_id" { type = string }

provider "aws" {
  region = var.region

  # Without this, the next apply strips zonetag's tags. List the config's extra tags under `keys`.
  ignore_tags {
    key_prefixes = ["topology-"]
  }
}

resource "aws_iam_role" "zonetag" {
  name_prefix = "zonetag-"
  assume_role_policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Action    = "sts:AssumeRole"
      Principal = { Service = "ec2.amazonaws.com" }
    }]
  })
}

# For your own config: zonetag policy --provider aws --config config.toml > policy.json
resource "aws_iam_role_policy" "zonetag" {
  name   = "zonetag"
  role   = aws_iam_role.zonetag.name
  policy = file("${path.module}/policy.json")
}

resource "aws_iam_instance_profile" "zonetag" {
  name_prefix = "zonetag-"
  role        = aws_iam_role.zonetag.name
}

resource "aws_instance" "example" {
  ami                  = var.ami
  instance_type        = "t3.micro"
  subnet_id            = var.subnet_id
  iam_instance_profile = aws_iam_instance_profile.zonetag.name
  user_data            = file("${path.module}/../../../cloud-init/baked-image.yaml")
  tags                 = { Name = "zonetag-example" }

  metadata_options {
    http_endpoint = "enabled"
    http_tokens   = "required"
  }

  depends_on = [aws_iam_role_policy.zonetag]
}
